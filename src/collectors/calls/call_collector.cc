#include "collectors/calls/call_collector.h"

#include <deque>

#include "calls/thread_stacks.h"
#include "os/clock.h"

namespace rootward {
namespace {

// A thread that is preempted in its probe holds up the ring, so hits can arrive after their thread's exit.
constexpr u64 kHitsAfterExit = 1'000'000'000;

}  // namespace

class CallCollector::HitReplay final : public HitSink {
 public:
  explicit HitReplay(CollectorContext& run)
      : run_(run),
        is_launched_(run.session.target().is_command()),
        replay_{run.profile, run.samples, run.profile.intern_event(calls::calls_event())},
        stacks_(replay_) {}

  void on_hit(const LiveHit& live) override {
    const calls::Probe& probe = *live.probe;
    Traced& traced = threads_[live.tid];
    traced.thread = run_.resolver.thread(live.pid, live.tid);
    calls::CallStack& stack = stack_of(traced, live.cpu);
    if (std::exchange(traced.losses, live.losses) != live.losses) {
      traced.hits.settle(stack);
      stack.gap();
      fibers_.erase(live.pid);
      ++gaps_;
    }
    losses_ = live.losses;
    FrameId function = 0;
    if (probe.function) {
      const auto [frame, is_new] = frames_.insert(reinterpret_cast<std::uintptr_t>(probe.function.get()));
      if (is_new)
        *frame =
            run_.resolver.frame_at(live.pid, live.hit.address - probe.address + probe.function->start, false);
      function = *frame;
    }
    traced.hits.add(probe, function, live.hit, stack, fibers_[live.pid]);
  }

  void on_task(const TaskEvent& task) override {
    const ThreadId thread = run_.resolver.thread(task.pid, task.tid);
    if (task.kind == TaskEvent::exit) {
      exits_.emplace_back(task, thread);
      return;
    }
    if (task.kind == TaskEvent::rename) return stacks_.on_task(task, thread);
    end_threads([&](const TaskEvent& exit) { return exit.tid == task.tid; });
    forget(task.tid);
    if (task.kind == TaskEvent::exec) fibers_.erase(task.pid);
    // The probes reach a child of a process that we attached to only after a moment.
    if (is_launched_ || task.kind != TaskEvent::fork || task.pid == task.parent_pid)
      stacks_.on_task(task, thread);
    threads_[task.tid] = {.thread = thread, .losses = losses_};
  }

  void end_exited_threads() {
    const u64 now = monotonic_now();
    end_threads([now](const TaskEvent& exit) { return exit.time + kHitsAfterExit < now; });
  }

  void finish() {
    end_threads([](const TaskEvent& /*exit*/) { return true; });
    const u64 now = monotonic_now();
    while (!threads_.empty()) forget(threads_.begin()->first);
    stacks_.finish(now);
    calls::note_gaps(run_.profile, gaps_);
  }

 private:
  struct Traced {
    calls::ProbedThread hits{};
    ThreadId thread = 0;
    u32 losses = 0;
  };

  calls::CallStack& stack_of(const Traced& traced, u32 cpu) {
    return stacks_.of(traced.thread, cpu, is_launched_ ? StackEnd::root : StackEnd::call_unseen);
  }

  void forget(i32 tid) {
    if (auto traced = threads_.extract(tid)) traced.mapped().hits.settle(stack_of(traced.mapped(), kNoCpu));
  }

  template <class IsDue>
  void end_threads(IsDue is_due) {
    std::erase_if(exits_, [&](const std::pair<TaskEvent, ThreadId>& exit) {
      if (!is_due(exit.first)) return false;
      forget(exit.first.tid);
      if (exit.first.pid == exit.first.tid) fibers_.erase(exit.first.pid);
      stacks_.on_task(exit.first, exit.second);
      return true;
    });
  }

  CollectorContext& run_;
  const bool is_launched_;
  calls::Replay replay_;
  calls::ThreadStacks stacks_;
  std::unordered_map<i32, Traced> threads_;                 // By tid.
  std::unordered_map<i32, calls::SuspendedFibers> fibers_;  // By pid.
  std::deque<std::pair<TaskEvent, ThreadId>> exits_;
  HashMap<u64, FrameId> frames_;  // By ProbedFunction.
  u32 losses_ = 0;
  u64 gaps_ = 0;
};

CallCollector::CallCollector(CallTraceOptions options) : options_(std::move(options)) {}
CallCollector::~CallCollector() = default;

Result<> CallCollector::attach(CollectorContext& run) {
  profile_ = &run.profile;
  replay_ = std::make_unique<HitReplay>(run);
  RW_ASSIGN(std::unique_ptr<CallSource> source, CallSource::create(options_, run.session, *replay_));
  source_ = source.get();
  run.session.add(std::move(source));
  run.profile.properties["capture"] = has_multi_uprobes() ? "multi-uprobes" : "uprobes";
  return {};
}

void CallCollector::after_batch() { replay_->end_exited_threads(); }

Result<> CallCollector::finish(const StackQuality& quality, u64 /*length*/) {
  replay_->finish();
  RW_TRY(source_->check_probed());
  if (quality.samples() == 0) profile_->note("None of the traced functions was called.");
  return {};
}

}  // namespace rootward
