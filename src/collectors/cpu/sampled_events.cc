#include "collectors/cpu/sampled_events.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>

namespace rootward {

Result<> SampledEvents::open(const EventScope& scope, int program) {
  starts_at_exec_ = scope.starts_at_exec;
  may_overlap_ = scope.pid > 0 && !scope.is_cgroup && !scope.starts_at_exec;
  for (u32 index = 0; index < events_.size(); ++index) {
    const EventSpec& spec = events_[index].spec;
    RW_ASSIGN(UniqueFd event, open_perf_event(spec.attribute, scope, spec.name));
    if (!event) continue;
    if (program >= 0 && ::ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program) != 0)
      return system_error("cannot attach the BPF program to " + spec.name, errno,
                          "Try --call-graph dwarf, which needs none.");
    RW_TRY(rings_.adopt(event.get(), scope.cpu));
    u64 id = 0;
    ::ioctl(event.get(), PERF_EVENT_IOC_ID, &id);
    by_id_[id] = {index, static_cast<u32>(scope.cpu)};
    descriptors_.push_back(std::move(event));
  }
  return {};
}

void SampledEvents::enable() {
  if (starts_at_exec_) return;
  for (const UniqueFd& event : descriptors_) ::ioctl(event.get(), PERF_EVENT_IOC_ENABLE, 0);
}

void SampledEvents::disable() {
  for (const UniqueFd& event : descriptors_) ::ioctl(event.get(), PERF_EVENT_IOC_DISABLE, 0);
  if (events_.front().spec.attribute.read_format != PERF_FORMAT_LOST) return;
  lost_ = 0;
  for (const UniqueFd& event : descriptors_)
    if (u64 value_and_lost[2]; ::read(event.get(), value_and_lost, sizeof value_and_lost) > 0)
      lost_ += value_and_lost[1];
}

const SampledEvent* SampledEvents::find(u64 id) {
  const Opened* opened = by_id_.find(id);
  return opened != nullptr ? &events_[opened->event] : nullptr;
}

bool SampledEvents::is_duplicate(u64 id, i32 tid) {
  if (!may_overlap_) return false;
  // Forgetting costs at most a switch to the twin, and bounds what exited threads leave behind.
  if (first_heard_.size() > 1 << 16) first_heard_.clear();
  const Opened opened = by_id_[id];
  const auto [first, is_new] = first_heard_.insert(pair_key(tid, opened.cpu << 16 | opened.event));
  if (is_new) *first = id;
  return *first != id;
}

void SampledEvents::weigh(const SampledEvent& event, u64 period, RawSample& raw) {
  const perf_event_attr& attribute = event.spec.attribute;
  raw.sample.event = event.id;
  raw.sample.value = static_cast<i64>(attribute.freq != 0 ? period : attribute.sample_period) *
                     static_cast<i64>(raw.sample.count);
  raw.max_frames = event.spec.max_stack;
}

}  // namespace rootward
