#include "resolve/stack_builder.h"

#include <algorithm>

#include "model/label_limit.h"
#include "os/clock.h"

namespace rootward {
namespace {

// The stack was copied some instructions after the event. It holds for the event too if that was in the same
// function, or in its caller. Of a function that has returned meanwhile, nothing tells who called it.
void move_leaf_back(const RawSample& raw, Process& process, Walk& walk) {
  const u64 function =
      process.stepper_for(raw.precise_pc) == nullptr ? process.function_start(raw.precise_pc) : 0;
  const auto caller = std::find_if(walk.waypoints.begin(), walk.waypoints.end(),
                                   [](const Waypoint& each) { return each.frames_before == 1; });
  const bool is_in_leaf = function != 0 && function == process.function_start(raw.capture->registers.pc);
  const bool is_in_caller = function != 0 && walk.frames.size() > 1 && caller != walk.waypoints.end() &&
                            function == process.function_start(caller->pc - 1);
  if (!is_in_leaf && is_in_caller) walk.frames.erase(walk.frames.begin());
  if (!is_in_leaf && !is_in_caller) walk.end = StackEnd::skid;
  walk.frames.resize(is_in_leaf || is_in_caller ? std::max<std::size_t>(walk.frames.size(), 1) : 1);
  walk.frames.front() = process.native_frame(raw.precise_pc, false);
}

// False if the thread has no user side just now.
bool prepare_user_side(const RawSample& raw, ThreadEntry& thread, Sample& sample) {
  Process& process = *thread.owner->process;
  if (thread.in_exec) {
    const u64 pc = raw.capture != nullptr ? raw.capture->registers.pc : raw.user_chain.front();
    thread.in_exec = !raw.kernel_chain.empty() && !process.is_code(pc);
    if (thread.in_exec) {
      sample.end = StackEnd::kernel_only;
      return false;
    }
  }
  process.prepare(sample.time, raw.tid);
  return true;
}

}  // namespace

void StackBuilder::build(const RawSample& raw, ThreadEntry& thread, bool can_walk, Sample& sample) {
  sample.stack = kEmptyStack;
  sample.end = can_walk ? raw.chain_end : StackEnd::no_binary;
  if (can_walk && raw.capture != nullptr) {
    if (unwind(raw, thread, walk_, sample)) {
      sample.stack = thread.recent.walks.intern(stacks_, walk_.frames);
      if (const Labels* labels = thread.owner->process->runtimes().sample_labels())
        sample.labels = intern_labels(*labels);
    }
  } else if (can_walk && !raw.user_chain.empty() && prepare_user_side(raw, thread, sample)) {
    follow_chain(raw, thread, sample);
  }
  finish(raw, {}, sample);
}

void StackBuilder::begin(const RawSample& raw, ThreadEntry& thread, Walk& scratch, Sample& sample,
                         Unfinished& rest) {
  sample.stack = kEmptyStack;
  sample.end = raw.chain_end;
  if (!unwind(raw, thread, scratch, sample)) return;
  std::span<const FrameId> frames = scratch.frames;
  sample.stack = thread.recent.walks.find(stacks_, frames);
  rest.frames.assign(frames.begin(), frames.end());
  if (const Labels* labels = thread.owner->process->runtimes().sample_labels()) rest.labels = *labels;
}

void StackBuilder::finish(const RawSample& raw, const Unfinished& rest, Sample& sample) {
  if (!rest.labels.empty()) sample.labels = intern_labels(rest.labels);
  for (std::size_t i = rest.frames.size(); i-- > 0;)
    sample.stack = stacks_.intern(sample.stack, rest.frames[i]);
  for (std::size_t i = raw.kernel_chain.size(); i-- > 0;)
    sample.stack = stacks_.intern(sample.stack, frames_.kernel_frame(raw.kernel_chain[i], i > 0));
  if (raw.max_frames != 0 && stacks_.depth(sample.stack) > raw.max_frames) trim(sample, raw.max_frames);
}

void StackBuilder::build_parked(const ParkedTask& task, Process& process, u32 max_frames, Sample& sample) {
  walk_.frames.assign(task.frames.begin(), task.frames.end());
  sample.end = process.unread().insert_marks(walk_.frames) ? end_with_unread_frames(task.end) : task.end;
  sample.stack = parked_.intern(stacks_, walk_.frames);
  if (max_frames != 0 && stacks_.depth(sample.stack) > max_frames) trim(sample, max_frames);
  if (!last_parked_ || last_parked_->kind != task.kind || last_parked_->own != task.labels) {
    Labels labels = task.labels;
    labels[kParkedLabel] = task.kind;
    last_parked_ = {std::string(task.kind), task.labels, intern_labels(labels)};
  }
  sample.labels = last_parked_->id;
}

// Returns whether `walk` holds the sample's frames.
bool StackBuilder::unwind(const RawSample& raw, ThreadEntry& thread, Walk& walk, Sample& sample) {
  if (!prepare_user_side(raw, thread, sample)) return false;
  const Capture& capture = *raw.capture;
  if (capture.arch == Arch::other || !capture.registers.has(abi_of(capture.arch).sp)) {
    sample.end = StackEnd::unsupported;
    return false;
  }
  Process& process = *thread.owner->process;
  const bool is_dump = capture.beyond_copy == StackEnd::dump_end;
  if (is_dump || raw.precise_pc != 0)
    walk_stack(process, process.sites(), capture, walk, true);
  else
    walk_stack(process, process.sites(), capture, walk, thread.recent.last_walk);
  if (raw.chain_end == StackEnd::kernel_only && walk.end != StackEnd::root) return false;
  if (is_dump ? thread.recent.joiner.join(process, process.sites(), capture, sample.time, walk)
              : fill_holes(raw, process, walk))
    sample.flags |= Sample::joined;
  if (capture.open_ended) process.settings().tune_open_stack_bound(capture, walk);
  if (raw.precise_pc != 0) move_leaf_back(raw, process, walk);
  sample.end = raw.chain_end == StackEnd::max_stack ? StackEnd::max_stack : walk.end;
  if (process.unread().insert_marks(walk.frames)) sample.end = end_with_unread_frames(sample.end);
  return true;
}

void StackBuilder::follow_chain(const RawSample& raw, ThreadEntry& thread, Sample& sample) {
  Process& process = *thread.owner->process;
  process.begin_chain();
  const ChainInterner::Interned interned = thread.recent.chains.intern(
      process, stacks_, chain_steps_,
      with_leafs_caller(process, process.sites(), raw.user_chain, raw.link_register, mended_chain_));
  sample.stack = interned.stack;
  if (interned.reaches_root && (sample.end == StackEnd::chain_end || sample.end == StackEnd::max_stack))
    sample.end = StackEnd::root;
  if (interned.has_unread_frames) sample.end = end_with_unread_frames(sample.end);
}

// Returns whether that completed the walk.
bool StackBuilder::fill_holes(const RawSample& raw, Process& process, Walk& walk) {
  if (walk.end == StackEnd::root) filler_.remember(raw.tid, raw.sample.time, *raw.capture);
  if (walk.end == StackEnd::root || raw.capture->holes.empty()) return false;
  const HoleFiller::LiveProcess live{std::bind_front(&TargetMemory::read, &process.memory()), monotonic_now};
  return filler_.fill(process, process.sites(), live, raw.tid, raw.sample.time, *raw.capture, walk);
}

// Keeps the frames nearest the leaf, as the kernel does.
void StackBuilder::trim(Sample& sample, u32 most_frames) {
  walk_.frames.clear();
  for (StackId node = sample.stack; walk_.frames.size() < most_frames; node = stacks_.parent(node))
    walk_.frames.push_back(stacks_.frame(node));
  sample.stack = trimmed_.intern(stacks_, walk_.frames);
  sample.end = StackEnd::max_stack;
}

}  // namespace rootward
