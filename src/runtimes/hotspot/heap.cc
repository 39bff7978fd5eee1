#include "runtimes/hotspot/heap.h"

namespace rootward::hotspot {
namespace {

// NOLINTBEGIN(readability-identifier-naming): heap_steps.h, which is C, names them.
using java_reader = Heap;
u64 java_word(const Heap* heap, u64 address) { return heap->word(address); }
u64 java_follow(const Heap* heap, u64 slot, u64 is_root) {
  return is_root != 0 ? heap->root(slot) : heap->reference(slot);
}
// NOLINTEND(readability-identifier-naming)

#include "runtimes/hotspot/heap_steps.h"

template <class Record>
void add_record(StoppedThread& thread, const Record& record) {
  thread.add_payload(rw_hotspot_tag, {reinterpret_cast<const u8*>(&record), sizeof record});
}

}  // namespace

u32 Heap::integer(u64 address) const { return java_int(this, address); }
u64 Heap::reference(u64 field) const { return java_reference(this, field, 0); }
u64 Heap::root(u64 slot) const { return java_reference(this, slot, 1); }
u64 Heap::class_bits(u64 object) const { return java_class_bits(this, object); }
u64 Heap::collections() const { return java_collections(this); }

void Heap::list_chunks(u64 newest, std::size_t most, std::vector<java_chunk>& chunks) const {
  for (std::size_t count = 0; newest != 0 && count < most; ++count) {
    java_chunk frames{};
    newest = java_read_chunk(this, newest, &frames);
    if (frames.end != 0) chunks.push_back(frames);
  }
}

void copy_chunks(StoppedThread& thread, const java_plan& plan, u64 sp) {
  // The thread waits meanwhile.
  constexpr std::size_t kMostChunks = 4096;
  constexpr u64 kMostBytes = 64 << 20;
  if (plan.thread_entry == 0) return;
  const Heap heap{plan, [&](u64 address) {
                    std::array<u8, sizeof(u64)> bytes{};
                    return thread.read(address, bytes) ? load<u64>(bytes.data()) : 0;
                  }};
  const u64 carrier = heap.word(thread.tls_base() + plan.thread);
  const u64 entry = heap.word(carrier + plan.thread_entry);
  if (entry - sp >= JAVA_LARGEST_STACK) return;
  add_record(thread, java_mount{entry, heap.collections()});
  std::vector<java_chunk> chunks;
  heap.list_chunks(java_carried_chunk(&heap, carrier), kMostChunks, chunks);
  u64 bytes = 0;
  for (const java_chunk& frames : chunks) {
    add_record(thread, frames);
    thread.copy_range(frames.start, frames.end);
    if ((bytes += frames.end - frames.start) > kMostBytes) break;
  }
  if (!chunks.empty()) thread.copy_range(plan.collector, plan.collector + JAVA_COLLECTOR_BYTES);
}

}  // namespace rootward::hotspot
