// Applies one decoded trace to the call stacks of the threads that ran in it, and samples those stacks.
#pragma once

#include "calls/itrace.h"
#include "calls/thread_stacks.h"
#include "hwtrace/traced_code.h"

namespace rootward::branches {

// What all the traces of a file share.
class TraceContext {
 public:
  TraceContext(const calls::Itrace& options, Resolver& resolver, Profile& profile, SampleSink& sink);

  // Passes on `sample` with the stack that `chain` holds.
  void emit(Sample sample, i32 pid);

  calls::Itrace itrace;  // A period in ticks has become nanoseconds.
  TracedMachine machine;
  calls::Replay replay;
  calls::ThreadStacks stacks;
  EventId sample_event = 0;
  u64 gaps = 0;
  std::vector<calls::ChainLink> chain;

 private:
  SampleSink& sink_;
  std::vector<FrameId> frames_;
  StackInterner interner_;
};

class Follower {
 public:
  Follower(TraceContext& context, u32 cpu) : context_(context), cpu_(cpu) {}

  // The thread that will be running when tracing next resumes.
  void expect(i32 pid, i32 tid) { next_ = {pid, tid}; }

  // To be called before anything else whenever threads may have come or gone.
  void refresh() { stack_ = nullptr; }

  TracedCode& code() { return *code_; }
  calls::CallStack& stack() { return stack_ != nullptr ? *stack_ : find_stack(); }
  bool is_tracing() const { return is_tracing_; }

  // Returns false if the code at `address` cannot be read. The trace is then still ignored.
  bool resume(u64 time, u64 address);
  void stop(const calls::Branch& branch);
  void gap();

  // The instructions of `block`, which starts at `address`, have run: all, or those before `end`.
  void ran(u64 time, u64 address, const Block& block) {
    if (takes_samples()) count_instructions(time, address, block.instructions);
  }
  void ran_until(u64 time, u64 address, u64 end);
  bool takes_samples() const { return context_.itrace.samples; }

 private:
  struct Task {
    i32 pid = -1;
    i32 tid = -1;
  };

  calls::CallStack& find_stack();
  void count_instructions(u64 time, u64 address, u32 count);
  void take_sample(u64 time, u64 address);

  TraceContext& context_;
  u32 cpu_;
  Task task_;
  Task next_;
  TracedCode* code_ = nullptr;
  calls::CallStack* stack_ = nullptr;
  bool is_tracing_ = false;
  bool in_gap_ = false;
  u64 unsampled_ = 0;  // Instructions since the last sample.
  u64 next_sample_time_ = 0;
};

// Feeds a Follower from one AuxQueue.
class TraceDecoder {
 public:
  static constexpr u64 kEnded = ~u64{0};
  static constexpr u64 kTimeless = kEnded - 1;

  virtual ~TraceDecoder() = default;

  // When the rest of the trace begins. kTimeless if that is unknown.
  virtual u64 time() const = 0;

  // Decodes for as long as time() is at most `limit`.
  virtual void run_until(u64 limit) = 0;
};

}  // namespace rootward::branches
