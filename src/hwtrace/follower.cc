#include "hwtrace/follower.h"

namespace rootward::branches {
namespace {

struct NoCalls final : SampleSink {
  void add(const Sample& /*call*/) override {}
} no_calls;

}  // namespace

TraceContext::TraceContext(const calls::Itrace& options, Resolver& resolver, Profile& profile,
                           SampleSink& sink)
    : itrace(options),
      machine(resolver, profile),
      replay{.profile = profile,
             .sink = options.calls ? sink : no_calls,
             .untraced = resolver.add_frame(calls::untraced_frame()),
             .flags = Sample::synthesized},
      stacks(replay),
      sink_(sink) {
  if (options.samples) sample_event = profile.intern_event({"instructions"});
  if (options.calls) replay.event = profile.intern_event(calls::calls_event());
}

void TraceContext::emit(Sample sample, i32 pid) {
  frames_.clear();
  for (const calls::ChainLink& link : chain)
    frames_.push_back(machine.resolver.frame_at(calls::is_kernel_address(link.address) ? kKernelPid : pid,
                                                link.address, link.is_return));
  sample.stack = interner_.intern(machine.profile.stacks, frames_);
  sink_.add(sample);
}

calls::CallStack& Follower::find_stack() {
  return *(stack_ = &context_.stacks.of(context_.machine.resolver.thread(task_.pid, task_.tid), cpu_));
}

bool Follower::resume(u64 time, u64 address) {
  task_ = next_;
  stack_ = nullptr;
  code_ = &context_.machine.code_of(task_.pid);
  if (code_->block(address).instructions == 0) {
    if (!calls::is_kernel_address(address)) gap();
    code_->note_missing(address);
    return false;
  }
  stack().resume(time, code_->place(address));
  in_gap_ = false;
  is_tracing_ = true;
  return true;
}

void Follower::stop(const calls::Branch& branch) {
  stack().stop(branch);
  is_tracing_ = false;
}

void Follower::gap() {
  if (!std::exchange(in_gap_, true)) ++context_.gaps;
  stack().gap();
  // The gap may hide a switch to the thread that comes next.
  if (next_.tid != task_.tid) {
    task_ = next_;
    find_stack().gap();
  }
  is_tracing_ = false;
}

void Follower::ran_until(u64 time, u64 address, u64 end) {
  if (!takes_samples()) return;
  u64 reached = address;
  count_instructions(time, address, code_->step(reached, UINT32_MAX, end));
}

void Follower::count_instructions(u64 time, u64 address, u32 count) {
  const u64 period = context_.itrace.period;
  if (context_.itrace.unit != calls::Itrace::instructions) {
    if (count > 0 && time >= next_sample_time_) {
      next_sample_time_ = time - time % period + period;
      ++unsampled_;
      --count;
      take_sample(time, address);
    }
    unsampled_ += count;
    return;
  }
  for (u32 passed = 0; unsampled_ + count >= period; passed = 1) {
    const auto due = static_cast<u32>(period - unsampled_);
    code_->step(address, due - 1 + passed, ~u64{0});
    count -= due;
    unsampled_ = period;
    take_sample(time, address);
  }
  unsampled_ += count;
}

void Follower::take_sample(u64 time, u64 address) {
  const auto instructions = static_cast<i64>(std::exchange(unsampled_, 0));
  calls::Itrace& itrace = context_.itrace;
  if (itrace.skipped_samples > 0) {
    --itrace.skipped_samples;
    return;
  }
  const StackEnd end = stack().chain(address, std::max<u64>(itrace.chain_depth, 1), context_.chain);
  context_.emit({.time = time,
                 .value = instructions,
                 .thread = context_.machine.resolver.thread(task_.pid, task_.tid),
                 .cpu = cpu_,
                 .event = context_.sample_event,
                 .end = itrace.chain_depth == 0 ? StackEnd::no_call_graph : end,
                 .flags = Sample::synthesized},
                task_.pid);
}

}  // namespace rootward::branches
