#include "collectors/aux/aux_source.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"
#include "os/kernel_settings.h"
#include "os/open_failure.h"
#include "os/perf_event.h"
#include "process/live_process.h"

namespace rootward {
namespace {

constexpr u64 kTraceRecordBytes = 128 << 10;
constexpr u64 kLargestTraceRing = 16 << 20;
constexpr u64 kSmallestTraceRing = 64 << 10;

u64 time_stamp_counter() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

std::string processor_id() {
  const Result<std::string> text = read_file("/proc/cpuinfo");
  std::map<std::string_view, std::string_view> fields;
  for (const std::string_view line : split(text ? std::string_view(*text) : "", '\n'))
    fields.emplace(trim(line.substr(0, line.find(':'))), trim(line.substr(line.find(':') + 1)));
  return fmt::format("{},{},{},{}", fields["vendor_id"], fields["cpu family"], fields["model"],
                     fields["stepping"]);
}

class AuxSource final : public Source {
 public:
  AuxSource(AuxEvent event, Session& session, AuxSpool::Write write)
      : event_(std::move(event)), write_(std::move(write)) {
    // What /proc shows of the processes that are running already comes this way, without a time.
    session.side_band().on_mapping = [this](const MappingEvent& mapping) {
      if (!spool_) running_.push_back(mapping);
    };
  }

  ~AuxSource() override {
    for (const auto& [cpu, each] : cpus_) {
      if (!each.rings.trace.empty())
        munmap(const_cast<u8*>(each.rings.trace.data()), each.rings.trace.size());
      munmap(each.rings.control, page_ + kTraceRecordBytes);
    }
  }

  Result<> open(const EventScope& scope) override {
    RW_ASSIGN(UniqueFd event, open_perf_event(event_.attribute, scope, event_.name));
    if (!event) return {};
    starts_at_exec_ = scope.starts_at_exec;
    if (const auto known = cpus_.find(scope.cpu); known == cpus_.end()) {
      RW_TRY(map_rings(event.get(), scope.cpu));
    } else if (ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, known->second.events.front().get()) != 0) {
      return system_error("cannot share the trace ring of CPU " + std::to_string(scope.cpu), errno);
    }
    cpus_[scope.cpu].events.push_back(std::move(event));
    return {};
  }

  Result<> start() override {
    if (cpus_.empty()) return Error{"the target ended before it could be traced"};
    spool_.emplace(event_, *cpus_.begin()->second.rings.control, processor_id(), write_);
    i32 named = -1;
    for (const MappingEvent& mapping : running_) {
      if (std::exchange(named, mapping.pid) != mapping.pid)
        for (const i32 tid : threads_of(named))
          spool_->add_task({.kind = TaskEvent::rename,
                            .pid = named,
                            .tid = tid,
                            .comm = process_status(std::to_string(tid), "Name")});
      spool_->add_mapping(mapping);
    }
    if (!starts_at_exec_)
      for (const auto& [cpu, each] : cpus_) each.control(PERF_EVENT_IOC_ENABLE);
    return {};
  }

  void stop() override {
    has_stopped_ = true;
    for (const auto& [cpu, each] : cpus_) each.control(PERF_EVENT_IOC_DISABLE);
  }

  std::vector<int> wakeup_descriptors() const override {
    std::vector<int> descriptors;
    descriptors.reserve(cpus_.size());
    for (const auto& [cpu, each] : cpus_) descriptors.push_back(each.events.front().get());
    return descriptors;
  }

  // The kernel turns an event off when its ring fills.
  void drain(RecordQueue& /*queue*/) override {
    for (const auto& [cpu, each] : cpus_)
      if (spool_->drain(each.rings, time_stamp_counter()) && !has_stopped_)
        each.control(PERF_EVENT_IOC_ENABLE);
  }

  // Losses are in the stream itself.
  void report(ErrorCounts& /*counts*/) const override {}

 private:
  struct Cpu {
    void control(unsigned long request) const {
      for (const UniqueFd& event : events) ioctl(event.get(), request, 0);
    }

    AuxRings rings;
    std::vector<UniqueFd> events;  // The first owns the rings.
  };

  Result<> map_rings(int event, int cpu) {
    const KernelSettings kernel = KernelSettings::read();
    void* first = mmap(nullptr, page_ + kTraceRecordBytes, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    if (first == MAP_FAILED) return explain_ring_failure(kTraceRecordBytes, kernel);
    AuxRings& rings = cpus_[cpu].rings;
    rings = {static_cast<perf_event_mmap_page*>(first),
             {static_cast<u8*>(first) + page_, kTraceRecordBytes},
             {},
             static_cast<u32>(cpu)};
    rings.control->aux_offset = page_ + kTraceRecordBytes;
    for (u64 size = kernel.lockable_bytes() ? 2 * kSmallestTraceRing : kLargestTraceRing;
         size >= kSmallestTraceRing; size /= 2) {
      rings.control->aux_size = size;
      // Writable, or the hardware would overwrite what has not been read.
      void* trace = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, event,
                         static_cast<off_t>(rings.control->aux_offset));
      if (trace == MAP_FAILED) continue;
      rings.trace = {static_cast<u8*>(trace), size};
      return {};
    }
    return explain_ring_failure(kSmallestTraceRing, kernel);
  }

  const u64 page_ = sysconf(_SC_PAGESIZE);
  AuxEvent event_;
  AuxSpool::Write write_;
  std::map<int, Cpu> cpus_;
  std::vector<MappingEvent> running_;
  std::optional<AuxSpool> spool_;
  bool starts_at_exec_ = false;
  bool has_stopped_ = false;
};

}  // namespace

std::unique_ptr<Source> make_aux_source(AuxEvent event, Session& session, AuxSpool::Write write) {
  return std::make_unique<AuxSource>(std::move(event), session, std::move(write));
}

}  // namespace rootward
