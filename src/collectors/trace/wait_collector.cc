#include "collectors/trace/wait_collector.h"

#include <algorithm>

#include "os/clock.h"

namespace rootward::trace {

WaitCollector::WaitCollector(LiveRun& run, u32 max_stack)
    : run_(run),
      max_stack_(max_stack),
      event_(run.profile().intern_event({"off-cpu", EventKind::off_cpu, Unit::nanoseconds})) {}

void WaitCollector::on_report(const Report& report, CopiedSample& sample) {
  const bool is_found = report.origin.is_found != 0;
  if (is_found && waits_.contains(report.global_tid)) return;
  sample.raw.sample.event = event_;
  sample.raw.max_frames = max_stack_;
  Wait wait{run_.resolver().resolve(sample.linked()), std::nullopt};
  // The walk has read a runtime's frames from the process only now.
  if (is_found) wait.copied = monotonic_now();
  if (report.origin.phase == RW_YIELD) wait.woken = sample.time;
  waits_.insert_or_assign(report.global_tid, wait);
}

void WaitCollector::on_moment(const rw_piece& moment) {
  const auto entry = waits_.find(moment.global_tid);
  if (entry == waits_.end()) return;
  Wait& wait = entry->second;
  if (moment.type == RW_WAKE) {
    wait.woken = wait.woken.value_or(moment.time);
    return;
  }
  // A thread that ran while its stack was read has left us a wrong one.
  if (moment.time > wait.copied) add(wait, moment.time);
  waits_.erase(entry);
}

void WaitCollector::finish(u64 time) {
  for (auto& [tid, wait] : std::exchange(waits_, {})) {
    wait.sample.flags |= Sample::end_unseen;
    add(wait, time);
  }
}

void WaitCollector::cut_at(u64 time, std::vector<Sample*>& open) {
  // The end of such a wait was lost.
  std::erase_if(waits_,
                [this](const auto& entry) { return run_.resolver().has_ended(entry.second.sample.thread); });
  for (auto& [tid, wait] : waits_) {
    // Whether a stack that was read late is right shows only once the time of that reading has passed.
    if (wait.copied < time) {
      add(wait, time);
      wait.sample.time = std::max(wait.sample.time, time);
    }
    open.push_back(&wait.sample);
  }
}

void WaitCollector::add(const Wait& wait, u64 end) {
  const auto add_part = [&](u64 from, u64 to, u8 flags) {
    if (to <= from) return;
    Sample part = wait.sample;
    part.time = from;
    part.value = static_cast<i64>(to - from);
    part.flags |= flags | (wait.copied != 0 ? Sample::start_unseen : 0);
    run_.add(part);
  };
  const u64 woken = std::max(wait.sample.time, wait.woken.value_or(end));
  add_part(wait.sample.time, woken, 0);
  add_part(woken, end, Sample::runnable);
}

}  // namespace rootward::trace
