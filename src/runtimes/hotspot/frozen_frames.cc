// The Walker's steps through a virtual thread's frames on the heap.
//
// When the thread waits, the JVM freezes its frames into a chain of StackChunk objects. It thaws them a few
// at a time, and gives the oldest thawed frame a return barrier for its return address. Chunks hold frames as
// a stack does, but an interpreted frame's pointers into the stack become distances in words.
#include "runtimes/hotspot/heap.h"
#include "runtimes/hotspot/walker.h"

namespace rootward::hotspot {

const ThawStubs* Walker::find_thaw_stubs() {
  if (thaw_stubs_) return &*thaw_stubs_;
  const u64 now = monotonic_now();
  // They are generated soon after the call stub.
  const Blob* blob = cache_.find_named(kThawStubsName, call_stub_return_, now);
  return blob != nullptr ? thaw_stubs_in(*blob) : nullptr;
}

const ThawStubs* Walker::thaw_stubs_in(const Blob& blob) {
  if (!thaw_stubs_ && blob.kind == Blob::stub) thaw_stubs_ = ThawStubs::in(blob, processor_, target_);
  return thaw_stubs_ && thaw_stubs_->code.begin == blob.code.begin ? &*thaw_stubs_ : nullptr;
}

// The stub that mounts a thread is called by its carrier. A barrier is called by nothing: it stands on the
// frames that are still frozen. Once it has made room on the stack, some are on their way, and in neither.
std::optional<Walker::Position> Walker::step_thawing(const Position& at) {
  constexpr u64 kSavedResultBytes = 24;
  if (at.pc < thaw_stubs_->return_barrier) return is_below_entry(at.sp) ? step_entry() : std::nullopt;
  if (!is_below_entry(at.sp + kSavedResultBytes + 1)) return step_frozen(at.sp);
  append(names_.stub("[frames being thawed]"));
  step_frozen(at.sp);
  return std::nullopt;
}

bool Walker::is_below_entry(u64 sp) const {
  return objects_ != nullptr && mount_.size() >= sizeof(java_mount) &&
         sp <= load<java_mount>(mount_.data()).entry;
}

std::optional<Walker::Position> Walker::step_entry() {
  if (entry_code_ == 0) entry_code_ = target_.value(objects_->enter_special + objects_->compiled_entry);
  const Blob* blob = cache_.find(entry_code_, time_);
  if (blob == nullptr || blob->method != objects_->enter_special) return std::nullopt;
  append(names_.compiled(*blob, std::nullopt, time_));
  return above_checked(*blob, load<java_mount>(mount_.data()).entry);
}

std::optional<Walker::Position> Walker::step_frozen(u64 sp) {
  has_met_barrier_ = true;
  if (!is_below_entry(sp)) return std::nullopt;
  const Heap copied{objects_->plan, [&](u64 address) {
                      u64 word = ~u64{0};  // As if it were collecting.
                      memory_->read(address, word);
                      return word;
                    }};
  const u64 collections = load<java_mount>(mount_.data()).collections;
  if (collections == JAVA_COLLECTING || copied.collections() != collections) return std::nullopt;

  chunks_.resize((mount_.size() - sizeof(java_mount)) / sizeof(java_chunk));
  for (std::size_t index = 0; index < chunks_.size(); ++index)
    chunks_[index] = load<java_chunk>(mount_.data() + sizeof(java_mount) + index * sizeof(java_chunk));
  const std::size_t thawed = frames_->size();
  const ChunksEnd end = is_at_call(chunks_) ? append_chunks(chunks_) : ChunksEnd::invalid;
  const bool is_cut = end == ChunksEnd::cut && is_over_budget_;
  const bool is_sound = (end == ChunksEnd::whole || is_cut) && drop_refrozen(thawed);
  if (!is_sound) frames_->resize(thawed);
  ran_off_copy_ = is_cut;
  return is_sound && !is_cut ? step_entry() : std::nullopt;
}

// Whether the newest frozen frame has called a method, which is then on the stack. If not, the JVM has just
// frozen all frames so that the thread can wait for a monitor.
bool Walker::is_at_call(std::span<const java_chunk> chunks) {
  u64 pc = 0;
  if (chunks.empty() || !read(chunks.front().start + sizeof(u64), pc)) return false;
  pc = unsigned_address(pc);
  const Site::Kind kind = site_at(pc).kind;
  if (kind == Site::interpreted) return interpreter_->is_return_entry(pc);
  return kind == Site::safepoint || kind == Site::deoptimized;
}

// At the end of a yield, the callers of doYield are in a chunk and still on the stack. `thawed` frames came
// from the stack. False if the two disagree.
bool Walker::drop_refrozen(std::size_t thawed) {
  if (frames_to_yield_ == 0 || frames_to_yield_ >= thawed) return true;
  const auto callers = frames_->begin() + static_cast<std::ptrdiff_t>(frames_to_yield_);
  const auto frozen = frames_->begin() + static_cast<std::ptrdiff_t>(thawed);
  if (frozen == frames_->end() || *frozen != *callers) return true;
  const auto [thawed_end, frozen_end] = std::mismatch(callers, frozen, frozen, frames_->end());
  if (thawed_end != frozen) return false;
  frames_->erase(frozen, frozen_end);
  return true;
}

bool Walker::walk_parked(std::span<const java_chunk> chunks, std::span<const Segment> copy, u64 time,
                         std::vector<FrameId>& frames) {
  const Memory memory(copy);
  begin({.segments = copy});
  memory_ = &memory;
  frames_ = &frames;
  time_ = time;
  return append_chunks(chunks) == ChunksEnd::whole;
}

Walker::ChunksEnd Walker::append_chunks(std::span<const java_chunk> chunks) {
  ran_off_copy_ = false;
  u64 oldest_method = 0;
  for (const java_chunk& chunk : chunks) {
    for (FrozenFrame at{chunk.start + JAVA_FRAME_RECORD, chunk.start + JAVA_FRAME_RECORD}; at.sp != 0;) {
      const bool is_newest = &chunk == chunks.data() && at.sp == chunk.start + JAVA_FRAME_RECORD;
      const u64 sp = at.sp;
      if (!step_in_chunk(at, chunk.end, is_newest) || (at.sp != 0 && at.sp <= sp) || !budget_.work(1))
        return ran_off_copy_ ? ChunksEnd::cut : ChunksEnd::invalid;
      oldest_method = at.callee_method;
    }
  }
  return oldest_method == objects_->enter ? ChunksEnd::whole : ChunksEnd::cut;
}

bool Walker::step_in_chunk(FrozenFrame& at, u64 end, bool is_newest) {
  u64 pc = 0;
  if (!read(at.sp - sizeof(u64), pc)) return false;
  pc = unsigned_address(pc);
  const Site site = site_at(pc);
  // One that waits for a monitor stands where the JVM stopped it, which need not be behind a call.
  const Blob* blob =
      site.blob == nullptr && is_newest && is_generated(pc) ? cache_.find(pc, time_) : site.blob;
  if (blob == nullptr) return false;
  if (blob->kind == Blob::interpreter) return step_interpreted_in_chunk(at, end);
  const u64 method = blob->method;
  const u64 frame_end = at.unextended_sp + blob->frame_size;
  if (site.kind == Site::safepoint)
    append(site.frame);
  else if (site.kind == Site::deoptimized)
    return append_deoptimized(*blob, at.unextended_sp) && at.leave(method, frame_end, end);
  else if (is_newest && blob->kind == Blob::wrapper)
    append(names_.compiled(*blob, std::nullopt, time_));
  else if (is_newest && blob->kind == Blob::stub && blob->frame_size != 0)
    append(stub_frame(*blob, pc));
  else
    return false;
  return at.leave(method, frame_end, end);
}

bool Walker::FrozenFrame::leave(u64 method, u64 frame_end, u64 end) {
  *this = {frame_end + JAVA_FRAME_RECORD >= end ? 0 : frame_end, frame_end, method};
  return frame_end <= end;
}

bool Walker::step_interpreted_in_chunk(FrozenFrame& at, u64 end) {
  const auto read_relative = [&](u64 slot, u64 base, u64& address) {
    if (!read(slot, address)) return false;
    address = base + address * sizeof(u64);
    return true;
  };
  const u64 record = at.sp - JAVA_FRAME_RECORD;
  u64 fp = 0;
  u64 method = 0;
  u64 bytecode = 0;
  u64 first_local = 0;
  u64 sender_sp = 0;
  if (!read_relative(record, record, fp) || fp >= end || fp < at.sp + processor_.bytecode_slot ||
      !read(fp - kMethodSlot, method) || !read(fp - processor_.bytecode_slot, bytecode) ||
      !read_relative(fp - processor_.bytecode_slot + sizeof(u64), fp, first_local) ||
      first_local - fp > kLargestLocals || !read_relative(fp - kSenderSpSlot, fp, sender_sp))
    return false;
  append(names_.interpreted(method, bytecode, time_));
  const bool is_oldest = first_local + sizeof(u64) >= end;
  at = {is_oldest ? 0 : fp + JAVA_FRAME_RECORD, sender_sp, method};
  return is_oldest || sender_sp - fp <= kLargestLocals;
}

}  // namespace rootward::hotspot
