#include "os/perf_event.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "os/open_failure.h"

namespace rootward {
namespace {

bool is_offline(int cpu) {
  const std::vector<int> online = online_cpus();
  return cpu >= 0 && !std::binary_search(online.begin(), online.end(), cpu);
}

}  // namespace

perf_event_attr base_attribute(u32 type, u64 config) {
  perf_event_attr attribute{};
  attribute.size = sizeof attribute;
  attribute.type = type;
  attribute.config = config;
  attribute.disabled = 1;
  attribute.use_clockid = 1;
  attribute.clockid = CLOCK_MONOTONIC;
  return attribute;
}

UniqueFd try_perf_event(perf_event_attr attribute, const EventScope& scope) {
  attribute.inherit = scope.inherit;
  attribute.inherit_thread = scope.inherit && scope.only_threads;
  attribute.enable_on_exec = scope.starts_at_exec;
  const unsigned long flags = PERF_FLAG_FD_CLOEXEC | (scope.is_cgroup ? PERF_FLAG_PID_CGROUP : 0);
  return UniqueFd(
      static_cast<int>(::syscall(SYS_perf_event_open, &attribute, scope.pid, scope.cpu, -1, flags)));
}

int probe_perf_event(const perf_event_attr& attribute) {
  return try_perf_event(attribute, {.pid = 0}) ? 0 : errno;
}

Result<UniqueFd> open_perf_event(const perf_event_attr& attribute, const EventScope& scope,
                                 const std::string& event_name) {
  UniqueFd event = try_perf_event(attribute, scope);
  const int code = errno;
  if (event || (code == ESRCH && scope.pid > 0) || (code == ENODEV && is_offline(scope.cpu))) return event;
  return explain_open_failure({code, attribute, scope, event_name}, KernelSettings::read());
}

void PerfRings::Unmap::operator()(perf_event_mmap_page* page) const { ::munmap(page, size); }

Result<PerfRings> PerfRings::create(const std::vector<int>& cpus, u64 bytes, u64 least_bytes,
                                    u64 wakeup_bytes) {
  least_bytes = std::max<u64>(least_bytes, ::sysconf(_SC_PAGESIZE));
  for (; bytes >= least_bytes; bytes /= 2) {
    // A ring belongs to an idle event of our own, which outlives every watched thread.
    perf_event_attr owner = base_attribute(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    owner.exclude_kernel = owner.exclude_hv = 1;
    owner.watermark = 1;
    owner.wakeup_watermark = std::min(wakeup_bytes, bytes / 4);
    const std::size_t size = bytes + ::sysconf(_SC_PAGESIZE);
    PerfRings made;
    made.ring_bytes_ = bytes;
    for (const int cpu : cpus) {
      RW_ASSIGN(UniqueFd event, open_perf_event(owner, {.pid = 0, .cpu = cpu}, ""));
      void* page = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
      if (page == MAP_FAILED && errno != EPERM && errno != ENOMEM)
        return system_error("cannot map a ring", errno);
      if (page == MAP_FAILED) break;
      made.rings_.push_back({cpu, std::move(event), {static_cast<perf_event_mmap_page*>(page), Unmap{size}}});
    }
    if (made.rings_.size() == cpus.size()) return made;
  }
  return explain_ring_failure(least_bytes, KernelSettings::read());
}

Result<> PerfRings::adopt(int event, int cpu) const {
  for (const Ring& ring : rings_)
    if (ring.cpu == cpu && ::ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring.owner.get()) == 0) return {};
  return system_error("cannot connect an event to the ring of CPU " + std::to_string(cpu), errno);
}

std::vector<int> PerfRings::descriptors() const {
  std::vector<int> all;
  all.reserve(rings_.size());
  for (const Ring& ring : rings_) all.push_back(ring.owner.get());
  return all;
}

u64 PerfRings::least_room() const {
  u64 most_used = 0;
  for (const Ring& ring : rings_)
    most_used = std::max<u64>(
        most_used, __atomic_load_n(&ring.page->data_head, __ATOMIC_ACQUIRE) - ring.page->data_tail);
  return ring_bytes_ - std::min(ring_bytes_, most_used);
}

void PerfRings::drain(const std::function<void(Bytes)>& on_record,
                      const std::function<void(u64)>& after_ring) {
  for (const Ring& ring : rings_) {
    const u8* data = reinterpret_cast<const u8*>(ring.page.get()) + ring.page->data_offset;
    const u64 head = __atomic_load_n(&ring.page->data_head, __ATOMIC_ACQUIRE);
    u64 fullest = 0;
    for (u64 tail = ring.page->data_tail; tail != head;) {
      const u64 offset = tail % ring_bytes_;
      const u64 size = load<perf_event_header>(data + offset).size;
      if (size < sizeof(perf_event_header) || size > head - tail) {
        tail = head;
      } else if (offset + size <= ring_bytes_) {
        on_record({data + offset, size});
        tail += size;
      } else {
        wrapped_.assign(data + offset, data + ring_bytes_);
        wrapped_.insert(wrapped_.end(), data, data + offset + size - ring_bytes_);
        on_record(wrapped_);
        tail += size;
      }
      // A writer that is faster than we are fills the ring while it is being read.
      const u64 written = __atomic_load_n(&ring.page->data_head, __ATOMIC_RELAXED);
      fullest = std::max<u64>(fullest, written - ring.page->data_tail);
      __atomic_store_n(&ring.page->data_tail, tail, __ATOMIC_RELEASE);
    }
    if (after_ring) after_ring(ring_bytes_ - std::min<u64>(ring_bytes_, fullest));
  }
}

}  // namespace rootward
