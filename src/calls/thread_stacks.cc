#include "calls/thread_stacks.h"

#include <algorithm>

#include "base/text.h"

namespace rootward::calls {
namespace {

u64 key_of_thread(i32 tid, u32 cpu = 0) { return pair_key(static_cast<u32>(tid), tid == 0 ? cpu : 0); }

}  // namespace

CallStack& ThreadStacks::of(ThreadId thread, u32 cpu, StackEnd end) {
  const u64 key = key_of_thread(replay_.profile.threads[thread].tid, cpu);
  CallStack& stack = stacks_.try_emplace(key, replay_, thread, end).first->second;
  stack.set_thread(thread);
  stack.set_cpu(cpu);
  return stack;
}

void ThreadStacks::on_task(const TaskEvent& task, ThreadId thread) {
  const auto known = stacks_.find(key_of_thread(task.tid));
  if (task.kind == TaskEvent::rename) {
    if (known != stacks_.end()) known->second.set_thread(thread);
    return;
  }
  if (known != stacks_.end()) {
    known->second.flush(task.kind == TaskEvent::fork ? 0 : task.time, StackEnd::call_unseen);
    stacks_.erase(known);
  }
  if (task.kind != TaskEvent::fork) return;
  if (task.pid == task.parent_pid) {
    of(thread, kNoCpu, StackEnd::root);
  } else if (const auto parent = stacks_.find(key_of_thread(task.parent_tid)); parent != stacks_.end()) {
    const CallStack& forking = parent->second;
    of(thread, kNoCpu).inherit(task.time, forking);
  }
}

void ThreadStacks::finish(u64 time) {
  std::vector<u64> keys;
  keys.reserve(stacks_.size());
  for (const auto& [key, stack] : stacks_) keys.push_back(key);
  std::sort(keys.begin(), keys.end());
  for (const u64 key : keys) stacks_.at(key).flush(time, StackEnd::call_unseen);
  stacks_.clear();
}

void note_gaps(Profile& profile, u64 gaps) {
  if (gaps == 0) return;
  profile.counters["trace_gaps"] += gaps;
  profile.note("The trace has " + (gaps == 1 ? "a gap" : with_commas(gaps) + " gaps") +
               ". Calls in a gap are missing, and a call that spans one lacks the time in it.");
}

}  // namespace rootward::calls
