#include "collectors/cpu/sample_intake.h"

#include "os/clock.h"

namespace rootward {

SampleIntake::SampleIntake(Session& session, const std::vector<SampledEvent>& events, bool has_own_timers)
    : has_one_event_(events.size() == 1), credits_(events.back().id + 1) {
  // Whoever asks for one side alone expects the other to be missing.
  for (const SampledEvent& event : events)
    if (event.clock_period() != 0 && !event.spec.has_side)
      checks_.emplace_back(session, event, has_own_timers);
  session.side_band().on_task = [this](const TaskEvent& task) {
    for (TimeCheck& check : checks_) check.on_task(task);
  };
}

Result<> SampleIntake::start() {
  for (TimeCheck& check : checks_) RW_TRY(check.start());
  return {};
}

bool SampleIntake::admit(const SampledEvent& event, u64 period, RawSample& raw, RecordQueue& queue) {
  Sample& sample = raw.sample;
  const auto ticks = static_cast<u64>(sample.count);
  if (!queue.has_room()) {
    add_lost(sample.time, ticks, queue);
    return false;
  }
  for (TimeCheck& check : checks_)
    if (check.event() == event.id) check.add_sampled(raw.pid, ticks);
  if (const u32 factor = std::max(queue.shedding_factor(), least_shedding_); factor > 1) {
    double& credit = credits_[event.id] += 1.0 / factor;
    if (credit < 1) return false;
    credit -= 1;
    queue.add_count(sample.time, "shed_samples", factor - 1);
    sample.count *= factor;
  }
  const perf_event_attr& attribute = event.spec.attribute;
  sample.event = event.id;
  sample.value = static_cast<i64>(attribute.freq != 0 ? period : attribute.sample_period) *
                 static_cast<i64>(sample.count);
  raw.max_frames = event.spec.max_stack;
  return true;
}

void SampleIntake::add_weight(RawSample& raw, u64 ticks, RecordQueue& queue) {
  Sample& sample = raw.sample;
  sample.value += sample.value / static_cast<i64>(sample.count) * static_cast<i64>(ticks);
  sample.count += static_cast<double>(ticks);
  queue.add_count(sample.time, "shed_samples", ticks);
  for (TimeCheck& check : checks_) check.add_sampled(raw.pid, ticks);
}

// The kernel does not say of which event they were.
void SampleIntake::add_lost(u64 time, u64 samples, RecordQueue& queue) {
  queue.add_lost(time, samples);
  for (TimeCheck& check : checks_) {
    if (has_one_event_)
      check.add_unsampled(time, samples, unsampled::kLost);
    else
      check.suspect(unsampled::kLost);
  }
}

void SampleIntake::add_throttled() {
  for (TimeCheck& check : checks_) check.suspect(unsampled::kThrottled);
}

void SampleIntake::add_spare_tick() {
  if (checks_.size() == 1) checks_.front().add_sampled(-1, 1);
}

void SampleIntake::add_unsampled_tick(u64 time, std::string_view reason) {
  if (checks_.size() == 1) checks_.front().add_unsampled(time, 1, reason);
}

bool SampleIntake::begin_round(bool is_last) {
  const u64 now = monotonic_now();
  bool compares = false;
  for (TimeCheck& check : checks_) compares |= check.read_used_time(now, is_last, least_shedding_ > 1);
  return compares;
}

void SampleIntake::end_round(RecordQueue& queue) {
  for (TimeCheck& check : checks_) check.compare(queue);
}

}  // namespace rootward
