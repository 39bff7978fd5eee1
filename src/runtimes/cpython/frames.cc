#include "runtimes/cpython/frames.h"

#include <algorithm>

#include "runtimes/cpython/live_frames.h"
#include "unwind/frame_rule.h"

namespace rootward::cpython {
namespace {

bool is_frame(const cpython_record& record) {
  return record.position >= 0 || record.position == CPYTHON_NATIVE_AWAITABLE;
}

}  // namespace

void Frames::load_records(const Capture& capture) {
  // A thread that was found waiting has been read from outside, and has nothing to be joined to.
  if (capture.later_time != 0 && capture.later.bytes.empty() && capture.tls_base != 0) {
    const ReadMemory read = [this](u64 address, std::span<u8> into) {
      return host_.memory().read(address, into) == into.size();
    };
    records_ = list_live_frames(plan_, read, capture.tls_base, capture.registers[abi_of(capture.arch).sp]);
    return;
  }
  records_.resize(capture.payload.size() / sizeof(cpython_record));
  std::copy_n(capture.payload.data(), records_.size() * sizeof(cpython_record),
              reinterpret_cast<u8*>(records_.data()));
}

StackEnd Frames::ending() {
  const cpython_record last = records_.empty() ? cpython_record{} : records_.back();
  // A page that is swapped out, or that a fork has left behind, stays absent until somebody reads it.
  if (std::array<u8, CPYTHON_FRAME_OBJECT_BYTES> bytes{}; last.position == CPYTHON_BROKEN)
    host_.memory().read(last.address, bytes);
  return last.position == CPYTHON_END    ? StackEnd::root
         : last.position == CPYTHON_FULL ? StackEnd::budget
                                         : StackEnd::runtime;
}

void Frames::read(const Capture& capture) {
  names_.begin(capture);
  frames_.clear();
  loops_.clear();
  suspended_newest_.reset();
  has_suspended_ = false;
  next_loop_ = 0;
  load_records(capture);
  const Memory copies(capture.segments);
  const auto tasks = std::ranges::find(records_, CPYTHON_TASKS, &cpython_record::position);
  const StackEnd last_end = ending();
  end_ = tasks != records_.end() ? StackEnd::root : last_end;

  u64 count = 0;
  StackEnd loop_end = StackEnd::root;
  for (const cpython_record& record : std::span(records_.begin(), tasks)) {
    if (record.position == CPYTHON_START) newest_ = record.address;
    if (record.position == CPYTHON_LOOP) loops_.push_back({record.address, frames_.size(), loop_end});
    if (!is_frame(record)) continue;
    names_.append(record, copies, frames_);
    if (++count; tasks != records_.end() && count == tasks->address) {
      add_awaiters({tasks, records_.end()}, last_end == StackEnd::root, copies);
      loop_end = last_end;
    }
    if (plan_.minor > 10) continue;
    has_suspended_ |= record.is_suspended != 0;
    if (record.is_suspended == 0)
      loops_.push_back({0, frames_.size(), loop_end});
    else if (count == 1)
      suspended_newest_ = {0, frames_.size(), loop_end};
  }
}

// Where the records break off, the last task may lack its newest frames, so it is left out.
void Frames::add_awaiters(std::span<const cpython_record> records, bool is_whole, const Memory& copies) {
  auto start = std::ranges::find(records, CPYTHON_AWAITER, &cpython_record::position);
  while (start != records.end()) {
    const auto next = std::ranges::find(start + 1, records.end(), CPYTHON_AWAITER, &cpython_record::position);
    if (next == records.end() && !is_whole) break;
    for (auto record = next; --record != start;)
      if (is_frame(*record)) names_.append(*record, copies, frames_);
    start = next;
  }
}

bool Frames::give_newest_its_own_loop() {
  if (suspended_newest_) loops_.insert(loops_.begin(), *suspended_newest_);
  return suspended_newest_.has_value();
}

std::optional<Frames::Loop> Frames::peek() const {
  if (next_loop_ >= loops_.size()) return std::nullopt;
  const std::size_t first = next_loop_ == 0 ? 0 : loops_[next_loop_ - 1].frame_count;
  const LoopEnd& loop = loops_[next_loop_];
  return Loop{loop.anchor, std::span(frames_).subspan(first, loop.frame_count - first), loop.end};
}

std::span<const FrameId> Frames::unfinished() const {
  return std::span(frames_).subspan(loops_.empty() ? 0 : loops_.back().frame_count);
}

}  // namespace rootward::cpython
