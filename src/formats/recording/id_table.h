// Maps the ids of one of a recording's tables to entries, where damage may have left gaps.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/bytes.h"

namespace rootward::recording {

template <class Entry>
class IdTable {
 public:
  // How many ids the file has given out, lost ones included.
  u64 size() const { return size_; }

  bool has_gaps() const { return !gaps_.empty(); }

  void add(Entry entry) {
    entries_.push_back(entry);
    ++size_;
  }

  // The ids below `size` that have no entry yet are lost. They take no memory.
  void skip_to(u64 size) {
    if (size > size_) gaps_.push_back({size_, size, entries_.size()});
    size_ = std::max(size_, size);
  }

  // How many entries were added before that of `id`. Nothing if it has none.
  [[gnu::always_inline]] std::optional<u64> index_of(u64 id) const {
    if (id >= size_) return std::nullopt;
    if (gaps_.empty()) [[likely]]
      return id;
    const u64 index = index_among_gaps(id);
    return index != kLost ? std::optional(index) : std::nullopt;
  }

  Entry at(u64 index) const { return entries_[index]; }

  // The entry of `id`, or else what `placeholder` makes.
  template <class Make>
  [[gnu::always_inline]] Entry find_or(u64 id, Make placeholder) const {
    const std::optional<u64> index = index_of(id);
    return index ? entries_[*index] : placeholder();
  }

 private:
  struct Gap {
    u64 start;
    u64 end;
    u64 entries_before;
  };

  static constexpr u64 kLost = ~u64{0};

  [[gnu::noinline]] u64 index_among_gaps(u64 id) const {
    if (id < gaps_.front().start) return id;
    const Gap& gap = std::partition_point(gaps_.begin(), gaps_.end(),
                                          [id](const Gap& each) { return each.start <= id; })[-1];
    return id < gap.end ? kLost : gap.entries_before + (id - gap.end);
  }

  std::vector<Entry> entries_;
  std::vector<Gap> gaps_;
  u64 size_ = 0;
};

}  // namespace rootward::recording
