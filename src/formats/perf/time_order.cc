#include "formats/perf/time_order.h"

#include <algorithm>

namespace rootward::perf {
namespace {

constexpr std::size_t kBlockSize = 256 << 10;
constexpr std::size_t kBudgetForFiles = 8 << 20;
constexpr std::size_t kBudgetForStreams = 48 << 20;
constexpr std::size_t kMostEntries = 1 << 20;

// Precedes a record in a block. If the offset is 0, the stack's bytes follow the record.
struct HeldStack {
  u64 offset;
  u32 size;
  i32 file;
};

}  // namespace

void TimeOrder::add(const Record& record, int file) {
  if (record.time < delivered_early_up_to_) ++damage_.late_records;
  newest_ = std::max(newest_, record.time);
  if (record.file_offset != 0 && bytes_held() > kBudgetForFiles)
    entries_.push_back(
        {record.time, record.file_offset, file, static_cast<u16>(record.file_size), record.event});
  else
    entries_.push_back(
        {record.time, store(record, file), -1, static_cast<u16>(record.bytes.size()), record.event});

  if (entries_.size() < kMostEntries && bytes_held() <= kBudgetForStreams) return;
  sort();
  do {
    const std::size_t count = entries_.size() / 4 + 1;
    delivered_early_up_to_ = entries_[count - 1].time;
    deliver_oldest(count);
  } while (bytes_held() > kBudgetForStreams / 4 * 3);
}

void TimeOrder::deliver_now(Record record, int file) {
  if (record.user_stack_offset != 0) {
    const std::span<u8> stack = std::span(read_buffer_).first(record.user_stack_size);
    record.user_stack = stack.first(read_at(file, record.user_stack_offset, stack));
  }
  deliver_(record);
}

void TimeOrder::finish_round() {
  sort();
  const u64 limit = std::exchange(newest_of_last_round_, newest_);
  const auto is_due = [&](const Entry& entry) { return entry.time <= limit; };
  deliver_oldest(std::partition_point(entries_.begin(), entries_.end(), is_due) - entries_.begin());
}

void TimeOrder::finish() {
  sort();
  deliver_oldest(entries_.size());
}

u64 TimeOrder::store(const Record& record, int file) {
  const std::size_t size = (sizeof(HeldStack) + record.bytes.size() + record.user_stack.size() + 7) / 8 * 8;
  if (blocks_.empty() || blocks_[current_block_].used + size > kBlockSize) {
    if (free_blocks_.empty()) {
      free_blocks_.push_back(static_cast<u32>(blocks_.size()));
      blocks_.push_back({std::make_unique_for_overwrite<u8[]>(kBlockSize)});
    }
    current_block_ = free_blocks_.back();
    free_blocks_.pop_back();
  }
  Block& block = blocks_[current_block_];
  const HeldStack stack{record.user_stack_offset,
                        record.user_stack_size + static_cast<u32>(record.user_stack.size()), file};
  u8* start = block.bytes.get() + block.used;
  std::memcpy(start, &stack, sizeof stack);
  std::copy(record.user_stack.begin(), record.user_stack.end(),
            std::copy(record.bytes.begin(), record.bytes.end(), start + sizeof stack));
  ++block.entries;
  return pair_key(current_block_, static_cast<u32>(std::exchange(block.used, block.used + size)));
}

void TimeOrder::deliver(const Entry& entry) {
  Record record{.event = entry.event, .time = entry.time};
  const auto set_bytes = [&](Bytes bytes) {
    record.bytes = bytes;
    // A kernel record's type is below 256, so this holds in either byte order.
    record.type = bytes[0] | bytes[3];
  };
  if (entry.file >= 0) {
    const std::span<u8> bytes = std::span(read_buffer_).first(entry.size);
    if (read_at(entry.file, entry.place, bytes) < bytes.size()) {
      damage_.cut_off = true;
      return;
    }
    set_bytes(bytes);
    return deliver_(record);
  }
  const auto number = static_cast<u32>(entry.place >> 32);
  Block& block = blocks_[number];
  const u8* start = block.bytes.get() + static_cast<u32>(entry.place);
  const auto stack = load<HeldStack>(start);
  set_bytes({start + sizeof stack, entry.size});
  record.user_stack_offset = stack.offset;
  record.user_stack_size = stack.size;
  if (stack.offset == 0) record.user_stack = {start + sizeof stack + entry.size, stack.size};
  deliver_now(record, stack.file);
  if (--block.entries > 0) return;
  block.used = 0;
  if (number != current_block_) free_blocks_.push_back(number);
}

// Stable, so that records with one timestamp keep the order of the file.
void TimeOrder::sort() {
  const auto is_older = [](const Entry& left, const Entry& right) { return left.time < right.time; };
  const auto fresh = entries_.begin() + static_cast<std::ptrdiff_t>(sorted_);
  if (fresh == entries_.end()) return;
  if (!std::is_sorted(fresh, entries_.end(), is_older)) std::stable_sort(fresh, entries_.end(), is_older);
  std::inplace_merge(std::upper_bound(entries_.begin(), fresh, *fresh, is_older), fresh, entries_.end(),
                     is_older);
  sorted_ = entries_.size();
}

void TimeOrder::deliver_oldest(std::size_t count) {
  // A record has waited long enough to leave the cache.
  constexpr std::size_t kLookAhead = 2;
  constexpr std::size_t kCacheLine = 64;
  constexpr std::size_t kMostFetched = 1024;
  for (std::size_t index = 0; index < count; ++index) {
    if (const Entry& later = entries_[std::min(index + kLookAhead, count - 1)]; later.file < 0) {
      const u8* start = blocks_[later.place >> 32].bytes.get() + static_cast<u32>(later.place);
      for (std::size_t at = 0; at < std::min(sizeof(HeldStack) + later.size, kMostFetched); at += kCacheLine)
        __builtin_prefetch(start + at);
    }
    deliver(entries_[index]);
  }
  entries_.erase(entries_.begin(), entries_.begin() + static_cast<std::ptrdiff_t>(count));
  sorted_ -= count;
}

std::size_t TimeOrder::bytes_held() const { return (blocks_.size() - free_blocks_.size()) * kBlockSize; }

}  // namespace rootward::perf
