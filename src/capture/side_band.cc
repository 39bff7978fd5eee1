#include "capture/side_band.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <climits>

#include "formats/perf/records.h"
#include "os/kernel_settings.h"
#include "process/live_process.h"

namespace rootward {

Result<std::unique_ptr<SideBand>> SideBand::create() {
  // With privileges, enough to outlast the samples' ring when neither is read for some seconds.
  const KernelSettings kernel = KernelSettings::read();
  u64 bytes = std::bit_floor(std::clamp<u64>(16 / kernel.cpus, 1, 4)) << 20;
  // An ordinary user's allowance for each CPU is just one ring of eight dumps. On a large machine, the limit
  // on locked memory adds little to that, and these rings must fit into that little.
  if (kernel.lockable_bytes())
    bytes = std::clamp<u64>(std::bit_floor(*kernel.memlock_limit / kernel.cpus * 4 / 5), 32 << 10, 128 << 10);
  // Woken by every record: a binary must be opened before its process can delete it or exit.
  RW_ASSIGN(PerfRings rings, PerfRings::create(present_cpus(), bytes, 16 << 10, 1));
  return std::unique_ptr<SideBand>(new SideBand(std::move(rings)));
}

std::unique_ptr<SideBand> SideBand::without_events() { return std::unique_ptr<SideBand>(new SideBand); }

SideBand::SideBand(PerfRings rings)
    : rings_(std::move(rings)), attribute_(base_attribute(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY)) {
  attribute_.exclude_kernel = attribute_.exclude_hv = 1;
  attribute_.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  attribute_.sample_id_all = attribute_.mmap = attribute_.mmap2 = attribute_.comm = attribute_.comm_exec =
      attribute_.task = 1;
  // Build ids in mmap records came with Linux 5.12.
  attribute_.build_id = 1;
  if (probe_perf_event(attribute_) == EINVAL) attribute_.build_id = 0;
  layout_ = perf::attribute_of(attribute_);
}

Result<> SideBand::open(const EventScope& scope) {
  attribute_.disabled = scope.starts_at_exec;
  watches_whole_cpus_ = scope.is_whole_cpu();
  if (scope.starts_at_exec && events_.empty()) views_.add_launched(scope.pid);
  RW_ASSIGN(UniqueFd event, open_perf_event(attribute_, scope, ""));
  if (!event) return {};
  RW_TRY(rings_.adopt(event.get(), scope.cpu));
  events_.push_back(std::move(event));
  return {};
}

Result<> SideBand::on_cpu_online(int cpu) {
  if (!watches_whole_cpus_) return {};
  RW_TRY(open({.cpu = cpu}));
  report_gap(drained_at_);
  return {};
}

void SideBand::add_task(TaskEvent task, RecordQueue& queue) {
  if (task.time != 0) views_.on_task(task);
  if (on_task) on_task(task);
  queue.add(live_record(std::move(task)));
}

void SideBand::add_mapping(MappingEvent mapping, RecordQueue& queue) {
  if (MappingEvent filled = mapping; !mapping.view && known_files_.fill_in(filled)) {
    // What acts on the process itself must not be given another's rights.
    if (on_mapping) on_mapping(mapping);
    is_all_known_ = true;
    return queue.add(live_record(std::move(filled)));
  }
  mapping.view = views_.at(mapping);
  has_seen_jit_ |= is_anonymous(mapping.file.path);
  if (on_mapping) on_mapping(mapping);
  // Queued mappings of one file share a descriptor, among processes that see the same files.
  const FileIdentity& file = mapping.file;
  if (open_files_.size() > 4096)
    std::erase_if(open_files_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<UniqueFd>& shared = open_files_[fmt::format(
      "{} {} {} {} {}", fmt::ptr(mapping.view.get()), file.build_id, file.device, file.inode, file.path)];
  mapping.opened = shared.lock();
  if (!mapping.opened) shared = mapping.opened = open_mapped_file(mapping);
  if (mapping.time != 0) known_files_.add(mapping);
  if (mapping.opened) last_mapping_time_ = std::max(last_mapping_time_, mapping.time);
  queue.add(live_record(std::move(mapping)));
}

void SideBand::add_running_process(i32 pid, RecordQueue& queue) {
  RunningProcess process = describe_running_process(pid);
  for (TaskEvent& thread : process.threads) add_task(std::move(thread), queue);
  for (MappingEvent& mapping : process.mappings) add_mapping(std::move(mapping), queue);
}

void SideBand::read_record(Bytes record, RecordQueue& queue) {
  switch (perf::parse_header(record.data()).type) {
    case PERF_RECORD_MMAP2:
      if (auto mapping = perf::parse_mapping(layout_, record))
        round_.push_back({mapping->time, std::move(*mapping)});
      break;
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
      if (auto task = perf::parse_task(layout_, record)) round_.push_back({task->time, std::move(*task)});
      break;
    case PERF_RECORD_LOST:
      queue.add_count(drained_at_, "lost_mapping_records", perf::parse_lost(layout_, record));
      report_gap(drained_at_);
      break;
    case PERF_RECORD_THROTTLE:
      ++throttles_;
      queue.add_count(drained_at_, "throttled", 1);
      break;
    // From a thread born between the opening of an event and the attaching of its program.
    case PERF_RECORD_SAMPLE: queue.add_lost(drained_at_, 1); break;
    default: break;
  }
}

void SideBand::report_gap(u64 start) const {
  if (on_gap) on_gap(start, monotonic_now());
}

void SideBand::drain(RecordQueue& queue) {
  constexpr u64 kLargestRecord = PATH_MAX + 128;
  const u64 now = monotonic_now();
  // The kernel tells of a loss only ahead of the next record, which may never come.
  const auto after_ring = [this](u64 room) {
    if (room < kLargestRecord) report_gap(round_.empty() ? drained_at_ : round_.back().time);
  };
  rings_.drain([&](Bytes record) { read_record(record, queue); }, after_ring);
  drained_at_ = now;
  // A child's mappings may be in an earlier ring than its birth.
  std::stable_sort(round_.begin(), round_.end(),
                   [](const Timed& a, const Timed& b) { return a.time < b.time; });
  const u64 unknown_before = last_mapping_time_;
  is_all_known_ = false;
  for (Timed& each : round_) {
    if (auto* task = std::get_if<TaskEvent>(&each.event)) {
      add_task(std::move(*task), queue);
    } else {
      add_mapping(std::get<MappingEvent>(std::move(each.event)), queue);
    }
  }
  round_.clear();
  is_all_known_ &= last_mapping_time_ == unknown_before;
  known_files_.forget_idle(now);
}

}  // namespace rootward
