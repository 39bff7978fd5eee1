#include "collectors/cpu/sampled_events.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>

#include "collectors/cpu/timer_periods.h"

namespace rootward {

bool SampledEvents::is_among(u32 event, Which which) const {
  return which == all || events_[event].spec.is_clock() == (which == clocks);
}

Result<> SampledEvents::open(const EventScope& scope, Which which) {
  if (scope.is_whole_cpu()) on_whole_cpus_ = {scope, which};
  for (u32 event = 0; event < events_.size(); ++event) {
    if (!is_among(event, which)) continue;
    perf_event_attr attribute = events_[event].spec.attribute;
    const u64 mean_period = events_[event].clock_period();
    if (mean_period == 0) {
      RW_TRY(open_one(event, 2 * event, attribute, scope));
      continue;
    }
    // A CPU has no task whose clock could run.
    if (scope.is_whole_cpu()) attribute.config = PERF_COUNT_SW_CPU_CLOCK;
    u32 counter = 2 * event;
    for (const u64 period : timer_periods(mean_period, scope.is_whole_cpu(), random_() >> 8)) {
      attribute.sample_period = period;
      RW_TRY(open_one(event, counter++, attribute, scope));
    }
  }
  return {};
}

Result<> SampledEvents::open_one(u32 event, u32 counter, const perf_event_attr& attribute,
                                 const EventScope& scope) {
  const std::string& name = events_[event].spec.name;
  RW_ASSIGN(UniqueFd opened, open_perf_event(attribute, scope, name));
  if (!opened) return {};
  if (program_ >= 0 && ::ioctl(opened.get(), PERF_EVENT_IOC_SET_BPF, program_) != 0)
    return system_error("cannot attach the BPF program to " + name, errno,
                        "Try --call-graph dwarf, which needs none.");
  RW_TRY(rings_.adopt(opened.get(), scope.cpu));
  u64 id = 0;
  ::ioctl(opened.get(), PERF_EVENT_IOC_ID, &id);
  by_id_[id] = {event, counter, scope.cpu, !scope.is_whole_cpu() && !scope.starts_at_exec};
  descriptors_.push_back({std::move(opened), event, scope});
  return {};
}

Result<> SampledEvents::reopen(int cpu) {
  if (!on_whole_cpus_) return {};
  std::erase_if(descriptors_,
                [cpu](const Descriptor& each) { return each.scope.is_whole_cpu() && each.scope.cpu == cpu; });
  auto [scope, which] = *on_whole_cpus_;
  scope.cpu = cpu;
  RW_TRY(open(scope, which));
  enable();
  return {};
}

void SampledEvents::enable() {
  for (const Descriptor& each : descriptors_)
    if (!each.scope.starts_at_exec) ::ioctl(each.fd.get(), PERF_EVENT_IOC_ENABLE, 0);
}

void SampledEvents::disable() {
  for (const Descriptor& each : descriptors_) ::ioctl(each.fd.get(), PERF_EVENT_IOC_DISABLE, 0);
}

u64 SampledEvents::read_lost(Which which) {
  if (events_.front().spec.attribute.read_format != PERF_FORMAT_LOST) return 0;
  u64 lost = 0;
  for (const Descriptor& each : descriptors_)
    if (u64 value_and_lost[2];
        is_among(each.event, which) && ::read(each.fd.get(), value_and_lost, sizeof value_and_lost) > 0)
      lost += value_and_lost[1];
  return lost;
}

const SampledEvent* SampledEvents::find(u64 id) {
  const Opened* opened = by_id_.find(id);
  return opened != nullptr ? &events_[opened->event] : nullptr;
}

bool SampledEvents::is_duplicate(u64 id, i32 tid) {
  const Opened opened = by_id_[id];
  if (!opened.may_overlap) return false;
  // Forgetting costs at most a switch to the twin, and bounds what exited threads leave behind.
  if (first_heard_.size() > 1 << 16) first_heard_.clear();
  const auto [first, is_new] =
      first_heard_.insert({static_cast<u32>(tid), static_cast<u32>(opened.cpu), opened.counter});
  if (is_new) *first = id;
  return *first != id;
}

}  // namespace rootward
