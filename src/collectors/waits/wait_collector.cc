#include "collectors/waits/wait_collector.h"

#include <algorithm>

#include "os/clock.h"

namespace rootward {
namespace {

constexpr u64 kAgeToReadStack = 10'000'000;

// Long enough that its stack has been read by its end.
constexpr u64 kLongWait = 50'000'000;

void remove_stack(Sample& sample) {
  sample.stack = kEmptyStack;
  sample.end = StackEnd::not_copied;
  sample.labels = 0;
}

}  // namespace

Result<> WaitCollector::attach(CollectorContext& run) {
  Result<std::unique_ptr<WaitSource>> source = WaitSource::create(options_, run.session, run.maps, *this);
  if (!source) return Error{"cannot record waits: " + source.error().message, source.error().remedy};
  run_ = &run;
  event_ = run.profile.intern_event({"off-cpu", EventKind::off_cpu, Unit::nanoseconds});
  parked_.emplace(run.resolver, run.samples, event_, options_.max_stack);
  run.resolver.tell_of_programs(*this);
  source_ = source->get();
  run.session.add(std::move(*source));
  run.session.queue().make_room_for_ring(options_.ring_bytes);
  run.profile.properties.try_emplace("capture", "bpf");
  return {};
}

void WaitCollector::on_start(const rw_sample& header, std::unique_ptr<CopiedSample> sample) {
  const bool is_found = (header.event & RW_FOUND) != 0;
  const u32 tid = header.piece.global_tid;
  if (is_found && waits_.contains(tid)) return;
  kernel_chains_.trim(*sample);
  RawSample& raw = sample->raw;
  raw.sample.event = event_;
  raw.max_frames = options_.max_stack;
  if (!run_->session.target().cgroup.empty() && run_->resolver.has_runtime(raw.pid))
    watch_tasks(raw.pid, sample->time);
  Wait& wait = waits_[tid] = {.start = sample->time, .thinning = std::max<u64>(header.value, 1)};
  if ((header.event & RW_COULD_RUN) != 0) wait.woken = sample->time;
  if ((header.flags & RW_NOT_COPIED) == 0 || !sample->capture) {
    wait.sample = run_->resolver.resolve(sample->linked());
    if (!is_found) return;
    // The walk has read a runtime's frames from the process only now.
    wait.read_at = monotonic_now();
    wait.sample.flags |= Sample::start_unseen;
    return;
  }
  wait.sample = raw.sample;
  wait.sample.thread = run_->resolver.thread(raw.pid, raw.tid);
  remove_stack(wait.sample);
  wait.has_stack = wait.was_copied = false;
  wait.uncopied = std::move(sample);
  wait.stack_end = header.stack_end;
  uncopied_.emplace_back(wait.start, tid);
}

// The records tell of more processes than are recorded.
void WaitCollector::on_runtime(i32 pid, u64 time) {
  const Target& target = run_->session.target();
  // A process of a cgroup shows itself by a wait.
  if (!target.cgroup.empty()) return;
  const bool is_named = target.is_command() ? pid == run_->session.child_pid()
                                            : std::ranges::find(target.pids, pid) != target.pids.end();
  if (is_named || target.all_cpus || (target.follows_children && target.tids.empty())) watch_tasks(pid, time);
}

void WaitCollector::watch_tasks(i32 pid, u64 time) {
  // A parked task is on no CPU.
  if (has_stopped_ || !run_->session.target().cpus.empty()) return;
  parked_->add_process(pid, std::max(time, run_->session.start_time()));
}

void WaitCollector::after_batch() {
  const u64 next = parked_->look(run_->session.queue().taken_up_to(), monotonic_now());
  if (std::exchange(alarm_, next) != next && next != ParkedTasks::kNever) source_->set_alarm(next);
  if (const std::string note = parked_->take_note(); !note.empty()) run_->profile.note(note);
}

void WaitCollector::read_stack(Wait& wait) {
  const std::unique_ptr<CopiedSample> sample = std::move(wait.uncopied);
  read_waiting_stack(wait.stack_end, options_.stack_budget, *sample);
  const u64 counted_until = wait.sample.time;
  wait.sample = run_->resolver.resolve(sample->linked());
  wait.sample.time = counted_until;
  wait.has_stack = true;
  wait.read_at = monotonic_now();
}

void WaitCollector::on_progress(u64 time) {
  for (; !uncopied_.empty() && uncopied_.front().first + kAgeToReadStack < time; uncopied_.pop_front()) {
    const auto [start, tid] = uncopied_.front();
    if (const auto wait = waits_.find(tid);
        wait != waits_.end() && wait->second.uncopied && wait->second.start == start)
      read_stack(wait->second);
  }
  flush_pools(time);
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
  if (moment.time <= wait.read_at) remove_stack(wait.sample);
  count(moment.global_tid, wait, moment.time);
  waits_.erase(entry);
}

void WaitCollector::on_stop(u64 time) {
  for (auto& [tid, wait] : std::exchange(waits_, {})) {
    wait.sample.flags |= Sample::end_unseen;
    // Nothing would tell us any more if the thread ran.
    if (!wait.was_copied && wait.read_at >= time) remove_stack(wait.sample);
    count(tid, wait, time);
  }
  flush_pools(std::nullopt);
  parked_->stop(time);
  has_stopped_ = true;
}

// The end of such a wait was lost.
void WaitCollector::forget_ended_threads() {
  std::erase_if(waits_,
                [this](const auto& entry) { return run_->resolver.has_ended(entry.second.sample.thread); });
}

void WaitCollector::cut(u64 time) {
  forget_ended_threads();
  // Whether a stack that was read late is right shows only once the time of that reading has passed.
  for (auto& [tid, wait] : waits_)
    if (wait.has_stack && wait.read_at < time) count(tid, wait, time);
  flush_pools(std::nullopt);
  parked_->cut(time);
}

bool WaitCollector::list_held(std::vector<Sample*>& held) {
  forget_ended_threads();
  flush_pools(std::nullopt);
  for (auto& [tid, wait] : waits_) held.push_back(&wait.sample);
  parked_->list_held(held);
  return true;
}

void WaitCollector::count(u32 tid, Wait& wait, u64 end) {
  const bool is_pooled = wait.thinning > 1 && end < wait.start + kLongWait;
  const auto add_part = [&](u64 from, u64 to, bool is_runnable) {
    if (to <= from) return;
    Sample part = wait.sample;
    part.time = from;
    part.value = static_cast<i64>(to - from);
    if (is_runnable) part.flags |= Sample::runnable;
    if (!is_pooled) return run_->samples.add(part);
    BriefWaits& pool = pools_[tid][is_runnable ? 1 : 0];
    if (wait.was_copied) return pool.add(part, wait.thinning);
    // A stack that was read late would favour the longer waits.
    remove_stack(part);
    pool.add_without_stack(part);
  };
  const u64 woken = std::clamp(wait.woken.value_or(end), wait.sample.time, std::max(wait.sample.time, end));
  add_part(wait.sample.time, woken, false);
  add_part(woken, end, true);
  wait.sample.time = std::max(wait.sample.time, end);
}

void WaitCollector::flush_pools(std::optional<u64> ripe_at) {
  for (auto entry = pools_.begin(); entry != pools_.end();) {
    for (BriefWaits& pool : entry->second)
      if (!ripe_at || pool.is_ripe(*ripe_at))
        pool.flush([this](const Sample& wait) { run_->samples.add(wait); });
    entry = entry->second[0].empty() && entry->second[1].empty() ? pools_.erase(entry) : std::next(entry);
  }
}

}  // namespace rootward
