#include "capture/ptrace/stack_copier.h"

#include <algorithm>

#include "capture/processor.h"

namespace rootward {
namespace {

// A file's plan is newer than the settings, unless it is empty and waits for Host::set_plan().
const rw_plan& completed_plan(const rw_plan& plan, const rw_process& settings) {
  if (std::ranges::any_of(plan.words, [](u64 word) { return word != 0; })) return plan;
  const rw_plan* late = std::ranges::find(settings.plans.slots, plan.tag, &rw_plan::tag);
  return late != std::end(settings.plans.slots) ? *late : plan;
}

}  // namespace

bool StackCopier::copy(const ptracing::Answer& stop, ProcessLayout& layout, const rw_process& settings) {
  tid_ = stop.tid;
  is_main_thread_ = stop.tid == stop.pid;
  layout_ = &layout;
  capture_ = ptracing::capture_with(stop.registers);
  used_ = 0;
  pieces_.clear();
  payload_.clear();
  pages_.clear();
  const u64 sp = copy_stacks(settings.open_stack_bound);
  for (const auto& [image, plan] : layout.runtimes())
    image->collect(*this, completed_plan(plan, settings), sp);
  // A held thread can still be killed, and its memory then ends anywhere.
  u8 byte = 0;
  return read_process_memory(tid_, layout.main_stack_top(), {&byte, 1}) == 1;
}

// Gives the stack pointer on the thread's own stack. Nothing tells from outside that a handler runs on a
// signal stack but the frame at that stack's top, so the first bytes are searched before the rest is copied.
u64 StackCopier::copy_stacks(u64 open_stack_bound) {
  constexpr u64 kSearchedFirst = 32 << 10;
  const u64 sp = capture_.registers[host::kStackPointer];
  const u64 start = sp - host::kRedZone;
  u64 end = end_of_stack(sp, open_stack_bound);
  const bool is_over_budget = end - start > stack_budget_;
  if (is_over_budget) end = start + stack_budget_;
  const u64 middle = std::min(end, start + kSearchedFirst);
  copy_range(start, middle);
  u64 interrupted = find_interrupted_sp(sp);
  if (interrupted == 0) copy_range(middle, end);
  if (interrupted == 0 && capture_.open_ended) interrupted = find_interrupted_sp(sp);
  if (interrupted == 0) {
    if (is_over_budget) capture_.beyond_copy = StackEnd::budget;
    return sp;
  }
  copy_range(interrupted - host::kRedZone, end_of_stack(interrupted, open_stack_bound));
  return interrupted;
}

u64 StackCopier::end_of_stack(u64 sp, u64 open_stack_bound) {
  capture_.open_ended = false;
  for (const auto& [image, plan] : layout_->runtimes())
    if (const u64 end = image->stack_end(*this, plan, sp)) return end;
  // The kernel keeps other mappings at least this far below the main thread's stack.
  constexpr u64 kMainStackGap = 128 << 20;
  const u64 top = layout_->main_stack_top();
  const u64 area_end = layout_->area_end(sp);
  if (top >= sp && (top - sp < kMainStackGap || top < area_end)) return top + sizeof(u64);
  // A C library puts a thread's control block at the top of its stack. The main thread's is on the heap.
  if (!is_main_thread_ && tls_base() > sp && tls_base() < area_end) return tls_base();
  capture_.open_ended = true;
  return area_end != 0 ? std::min(area_end, sp + open_stack_bound) : sp + open_stack_bound;
}

// A ucontext starts with its flags, a null link, and the signal stack's address, flags and size.
u64 StackCopier::find_interrupted_sp(u64 sp) const {
  constexpr u64 kSmallestStack = 2048;
  constexpr u64 kLargestFrame = 32 << 10;
  if (pieces_.empty()) return 0;
  const Piece& copied = pieces_.front();
  const u8* const bytes = memory_.data() + copied.offset;
  for (u64 at = (0 - copied.address) % 16; at + ptracing::kInterruptedSpOffset + sizeof(u64) <= copied.size;
       at += 16) {
    const auto [flags, link, start, stack_flags, size] = load<std::array<u64, 5>>(bytes + at);
    if (sp - start >= size || link != 0 || flags >= 16 || size < kSmallestStack) continue;
    const u64 context = copied.address + at;
    const auto interrupted = load<u64>(bytes + at + ptracing::kInterruptedSpOffset);
    if (context >= sp && start + size - context < kLargestFrame && static_cast<u16>(stack_flags) <= 1 &&
        interrupted - start >= size && layout_->area_end(interrupted) != 0)
      return interrupted;
  }
  return 0;
}

std::span<u8> StackCopier::make_room(std::size_t size) {
  if (memory_.size() < used_ + size) memory_.resize(used_ + size);
  return std::span(memory_).subspan(used_, size);
}

bool StackCopier::read(u64 address, std::span<u8> into) {
  constexpr std::size_t kUnreadable = ~std::size_t{0};
  while (!into.empty()) {
    const auto [offset, is_first] = pages_.insert(address / kPage);
    if (is_first) {
      const bool was_read = read_process_memory(tid_, address / kPage * kPage, make_room(kPage)) == kPage;
      *offset = was_read ? std::exchange(used_, used_ + kPage) : kUnreadable;
    }
    if (*offset == kUnreadable) return false;
    const std::size_t size = std::min<u64>(into.size(), kPage - address % kPage);
    std::memcpy(into.data(), memory_.data() + *offset + address % kPage, size);
    into = into.subspan(size);
    address += size;
  }
  return true;
}

void StackCopier::copy_range(u64 start, u64 end) {
  if (start >= end) return;
  if (end - start > stack_budget_) {
    end = start + stack_budget_;
    capture_.beyond_copy = StackEnd::budget;
  }
  std::size_t size = read_process_memory(tid_, start, make_room(end - start));
  // The red zone may lie in a guard page.
  if (const u64 next_page = (start / kPage + 1) * kPage; size == 0 && next_page < end) {
    start = next_page;
    size = read_process_memory(tid_, start, make_room(end - start));
  }
  if (size == 0) return;
  Piece* const last = pieces_.empty() ? nullptr : &pieces_.back();
  if (last != nullptr && last->address + last->size == start && last->offset + last->size == used_)
    last->size += size;
  else
    pieces_.push_back({start, used_, size});
  used_ += size;
}

void StackCopier::add_payload(u32 tag, Bytes payload) {
  append_raw(payload_, rw_payload{tag, static_cast<u32>(payload.size())});
  payload_.append(as_text(payload));
}

void StackCopier::fill(CopiedSample& sample) const {
  sample.capture = capture_;
  sample.payload.assign(payload_.begin(), payload_.end());
  for (const Piece& piece : pieces_)
    sample.add_memory(piece.address, Bytes(memory_).subspan(piece.offset, piece.size));
}

}  // namespace rootward
