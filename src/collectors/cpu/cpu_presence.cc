#include "collectors/cpu/cpu_presence.h"

#include "os/process_status.h"

namespace rootward {

bool CpuPresence::is_crowded_since(const SchedulerTimes& before) {
  constexpr double kRememberedRunning = 50e6;
  constexpr double kBriefWait = 5e6;
  const auto growth = [](u64 now, u64 then) { return static_cast<double>(now > then ? now - then : 0); };
  lately_ran_ += growth(times_.ran, before.ran);
  lately_waited_ += growth(times_.waited, before.waited);
  if (lately_ran_ > kRememberedRunning) {
    lately_waited_ *= kRememberedRunning / lately_ran_;
    lately_ran_ = kRememberedRunning;
  }
  return lately_waited_ > 1.5 * lately_ran_ + kBriefWait;
}

// A thread is on a CPU if it has got one once more than it has left one.
CpuPresence::Verdict CpuPresence::look(bool shares_our_cpu, bool doubts_counts) {
  const SchedulerTimes before = std::exchange(times_, SchedulerTimes::read(schedstat_));
  if (is_crowded_since(before)) return verdict_ = crowded;
  doubts_counts_ |= doubts_counts;
  if (doubts_counts_) return verdict_ = unsure;
  // It has had no turn since it was last known to be off.
  if (times_ == before && (verdict_ == off || shares_our_cpu)) return verdict_ = off;
  if (shares_our_cpu) return verdict_ = unsure;
  const ProcessStatus status(std::to_string(tid_));
  // It was runnable a moment ago, and cannot have gone to sleep without a CPU.
  if (!status.field("State").starts_with('R')) return verdict_ = on;
  const u64 left = status.last_number("voluntary_ctxt_switches").value_or(0) +
                   status.last_number("nonvoluntary_ctxt_switches").value_or(0);
  return verdict_ = times_.turns == left ? off : times_.turns == left + 1 ? on : unsure;
}

}  // namespace rootward
