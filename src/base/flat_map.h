// An open-addressing hash map for the hot paths.
#pragma once

#include <bit>
#include <utility>
#include <vector>

#include "base/bytes.h"

namespace rootward {

// Maps 64-bit keys to small values. Inserting invalidates pointers to values.
template <class Value>
class FlatMap {
 public:
  std::size_t size() const { return used_ + (has_spare_ ? 1 : 0); }

  Value* find(u64 key) {
    if (key == kEmpty) [[unlikely]]
      return has_spare_ ? &spare_ : nullptr;
    if (slots_.empty()) return nullptr;
    Slot& slot = probe(key);
    return slot.key == key ? &slot.value : nullptr;
  }

  // The value of `key`, and whether it was made just now.
  std::pair<Value*, bool> insert(u64 key) {
    if (key == kEmpty) [[unlikely]]
      return {&spare_, !std::exchange(has_spare_, true)};
    if (used_ * 8 >= slots_.size() * 5) grow();
    Slot& slot = probe(key);
    if (slot.key == key) return {&slot.value, false};
    slot.key = key;
    ++used_;
    return {&slot.value, true};
  }

  Value& operator[](u64 key) { return *insert(key).first; }

  void clear() { *this = {}; }

  // Calls visit(key, value) in no particular order.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const Slot& slot : slots_)
      if (slot.key != kEmpty) visit(slot.key, slot.value);
    if (has_spare_) visit(kEmpty, spare_);
  }

 private:
  static constexpr u64 kEmpty = ~u64{0};

  struct Slot {
    u64 key = kEmpty;
    Value value{};
  };

  Slot& probe(u64 key) {
    std::size_t index = ((key ^ (key >> 29)) * 0x9e3779b97f4a7c15ULL) >> shift_;
    while (slots_[index].key != key && slots_[index].key != kEmpty) index = (index + 1) & mask_;
    return slots_[index];
  }

  void grow() {
    const std::size_t capacity = slots_.empty() ? 16 : slots_.size() * 2;
    std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(capacity));
    mask_ = capacity - 1;
    shift_ = 64 - std::countr_zero(capacity);
    for (Slot& slot : old)
      if (slot.key != kEmpty) probe(slot.key) = std::move(slot);
  }

  std::vector<Slot> slots_;
  std::size_t used_ = 0;
  std::size_t mask_ = 0;
  int shift_ = 0;
  Value spare_{};  // The value of the key that marks empty slots.
  bool has_spare_ = false;
};

constexpr u64 pair_key(u32 high, u32 low) { return u64{high} << 32 | low; }

}  // namespace rootward
