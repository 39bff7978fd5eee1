#include "runtimes/go/goroutines.h"

#include <fmt/core.h>

#include <algorithm>

namespace rootward::go {
namespace {

// The values of g.atomicstatus. Bit 12 is set too while the garbage collector reads the stack.
enum GoroutineStatus : u32 { kRunnable = 1, kWaiting = 4, kPreempted = 9, kLeaked = 10 };
constexpr u32 kStatusBits = 0xfff;

constexpr u64 kLargestParkedStack = 64 << 20;
constexpr u64 kMostGoroutines = 1 << 24;

// One look reads so many goroutines at most, and fewer once it has done so much work. Larger looks would
// have to be rarer, and would overrate a crowd that passes.
constexpr u64 kGoroutinesPerLook = 512;
constexpr u64 kWorkPerLook = 4000;

}  // namespace

Goroutines::Goroutines(const GoroutineGlobals& globals, const go_plan& plan, u64 bias, Walker& walker,
                       Host& host)
    : globals_(globals),
      plan_(plan),
      bias_(bias),
      walker_(walker),
      host_(host),
      read_([this](u64 address, std::span<u8> into) {
        ++work_;
        return host_.memory().read(address, into) == into.size();
      }) {}

u64 Goroutines::word_at(u64 address) const {
  std::array<u8, sizeof(u64)> word{};
  return read_(address, word) ? load<u64>(word.data()) : 0;
}

bool Goroutines::has_layout() {
  if (layout_ || is_unreadable_) return !is_unreadable_;
  for (const u64 type : globals_.types)
    if ((layout_ = GoroutineLayout::read(type + bias_, read_))) return true;
  // It may have exited just now.
  is_unreadable_ = word_at(globals_.count + bias_) != 0;
  if (is_unreadable_)
    host_.note(fmt::format(
        "The goroutines of process {} have a layout that Rootward does not know, so their waits are missing.",
        host_.pid()));
  return false;
}

// Where there are too many, one is picked at random from each run of them, and stands for the whole run.
void Goroutines::list(const std::function<void(const ParkedTask&)>& visit) {
  // The runtime grows the list before it raises the count.
  const u64 count = word_at(globals_.count + bias_);
  const u64 list = word_at(globals_.list + bias_);
  if (count == 0 || count > kMostGoroutines || !has_layout()) return;
  const u64 first = random_() % count;
  u64 stride = (count + kGoroutinesPerLook - 1) / kGoroutinesPerLook;
  work_ = 0;
  ParkedTask task{.kind = "goroutines", .frames = {}};
  std::array<u64, 256> near{};  // A part of the list, from the index `near_start`.
  u64 near_start = count;
  for (u64 done = 0, allowed = kWorkPerLook; done < count;) {
    const u64 run = std::min(stride, count - done);
    const u64 index = (first + done + random_() % run) % count;
    if (index < near_start || index >= near_start + near.size()) {
      const u64 size = std::min<u64>(near.size(), count - index) * sizeof(u64);
      if (!read_(list + index * sizeof(u64), {reinterpret_cast<u8*>(near.data()), size})) return;
      near_start = index;
    }
    task.count = run;
    if (read_task(near[index - near_start], task)) visit(task);
    done += run;
    if (work_ < allowed) continue;
    stride *= 4;
    allowed += kWorkPerLook / 4;
  }
  // One deep stack is not to keep its memory for good.
  stack_ = std::vector<u8>();
  system_stack_ = std::vector<u8>();
}

std::optional<Goroutines::Parked> Goroutines::read_parked(u64 g) {
  std::array<u8, GoroutineLayout::kLargest> bytes;
  if (!read_(g, std::span(bytes).first(layout_->size))) return std::nullopt;
  const auto word = [&](u64 offset) { return load<u64>(&bytes[offset]); };
  const u32 status = word(layout_->status) & kStatusBits;
  const bool is_runnable = status == kRunnable || status == kPreempted;
  // One that helps the garbage collector is called waiting, but keeps its thread.
  if (word(GO_G_M) != 0 || (!is_runnable && status != kWaiting && status != kLeaked)) return std::nullopt;
  return Parked{{word(layout_->id), word(0), word(sizeof(u64)), word(GO_G_SAVED_SP),
                 word(GO_G_SAVED_SP + sizeof(u64)), word(layout_->saved_lr), word(layout_->saved_fp),
                 word(layout_->locked_thread), word(layout_->labels), bytes[layout_->run_count]},
                is_runnable};
}

// The first reading alone decides whether the goroutine is parked. To leave out one that runs a moment later
// would lose the time of brief waits, so that one is given without a stack.
bool Goroutines::read_task(u64 g, ParkedTask& task) {
  constexpr int kMostTries = 3;
  const std::optional<Parked> found = read_parked(g);
  if (!found) return false;
  task.is_runnable = found->is_runnable;
  std::optional<Parked> before = found;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const bool is_same_wait =
        before && before->state.id == found->state.id && before->state.pc == found->state.pc &&
        before->state.stack_end - before->state.sp == found->state.stack_end - found->state.sp;
    if (!is_same_wait) break;
    const State state = before->state;
    task.end = copy_and_walk(state);
    task.labels = read_labels(plan_.g_labels != 0 ? state.labels : 0, plan_, read_);
    // The switches of iter.Pull's coroutines are not counted, so only a second copy can confirm the first.
    bool is_steady = true;
    if (walker_.is_in_coroutine_switch(state.pc)) {
      const std::vector<FrameId> first_frames = frames_;
      is_steady = copy_and_walk(state) == task.end && frames_ == first_frames;
    }
    before = read_parked(g);
    if (!is_steady || !before || before->state != state) continue;
    task.frames = frames_;
    return !is_the_runtimes_own_;
  }
  task.frames = {};
  task.labels = {};
  task.end = StackEnd::not_copied;
  return true;
}

Segment Goroutines::copy(u64 start, u64 end, std::vector<u8>& buffer) {
  constexpr u64 kBytesPerWork = 1024;
  buffer.resize(std::min(end - start, kLargestParkedStack));
  work_ += 1 + buffer.size() / kBytesPerWork;
  return {start, Bytes(buffer).first(host_.memory().read(start, buffer))};
}

StackEnd Goroutines::copy_and_walk(const State& state) {
  constexpr u64 kFramesPerWork = 32;
  frames_.clear();
  is_the_runtimes_own_ = false;
  if (state.sp < state.stack_start || state.sp > state.stack_end) return StackEnd::runtime;
  // On aarch64, a frame keeps its caller's frame pointer just below itself.
  std::array<Segment, 2> segments{
      copy(std::max(state.sp - sizeof(u64), state.stack_start), state.stack_end, stack_)};
  go_thread thread{.goroutine_sp = state.sp, .goroutine_pc = state.pc, .goroutine_lr = state.lr};
  // If C has called it back, it is locked to the thread that has the C frames.
  if (state.locked_thread != 0 && plan_.has_cgo != 0) {
    const u64 system = word_at(state.locked_thread);
    thread.system_sp = word_at(system + GO_G_SAVED_SP);
    const u64 end = std::max<u64>(word_at(system + sizeof(u64)), thread.system_sp + GO_FOREIGN_STACK);
    segments[1] = copy(thread.system_sp - sizeof(u64), end, system_stack_);
  }
  const Walker::ParkedWalk walk = walker_.walk_parked(thread, state.fp, segments, frames_);
  work_ += frames_.size() / kFramesPerWork;
  is_the_runtimes_own_ = walk.end == StackEnd::root && walk.is_all_runtime;
  return walk.end == StackEnd::unreadable && stack_.size() == kLargestParkedStack ? StackEnd::budget
                                                                                  : walk.end;
}

}  // namespace rootward::go
