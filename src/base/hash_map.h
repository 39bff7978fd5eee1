// The hash map of the hot paths: tsl::robin_map, with a hash that an input cannot foresee.
#pragma once

#include <tsl/robin_map.h>

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/bytes.h"

namespace rootward {

// Keyed with random numbers for each run, so that no file or program can choose keys that collide.
class KeyHash {
 public:
  KeyHash();

  std::size_t operator()(u64 key) const { return folded_product(folded_product(key ^ seed_, odd_), kSpread); }
  std::size_t operator()(std::string_view text) const;

  // A key of several numbers, with no padding between them.
  template <class Key>
  requires(std::is_class_v<Key>&& std::has_unique_object_representations_v<Key>) std::size_t operator()(
      const Key& key) const {
    u64 state = seed_;
#pragma GCC unroll 8
    for (std::size_t at = 0; at < sizeof key; at += sizeof(u64)) {
      u64 word = 0;
      std::memcpy(&word, reinterpret_cast<const char*>(&key) + at, std::min(sizeof word, sizeof key - at));
      state = folded_product(state ^ word, odd_);
    }
    return folded_product(state, kSpread);
  }

 private:
  static constexpr u64 kSpread = 0x9e3779b97f4a7c15;

  static u64 folded_product(u64 a, u64 b) {
    const __uint128_t product = __uint128_t{a} * b;
    return static_cast<u64>(product) ^ static_cast<u64>(product >> 64);
  }

  u64 seed_;
  u64 odd_;
};

// Inserting and erasing invalidate pointers to values. It has no order, so it cannot be iterated.
template <class Key, class Value>
class HashMap {
 public:
  HashMap() { map_.max_load_factor(kMostLoad); }

  std::size_t size() const { return map_.size(); }

  Value* find(const Key& key) {
    const auto entry = map_.find(key);
    return entry != map_.end() ? &entry.value() : nullptr;
  }

  const Value* find(const Key& key) const { return const_cast<HashMap*>(this)->find(key); }

  // The value of `key`, and whether it was made just now.
  std::pair<Value*, bool> insert(const Key& key) {
    const auto [entry, is_new] = map_.try_emplace(key);
    return {&entry.value(), is_new};
  }

  Value& operator[](const Key& key) { return map_[key]; }
  void reserve(std::size_t count) { map_.reserve(count); }
  void erase(const Key& key) { map_.erase(key); }

  // Gives the memory back too.
  void clear() { *this = {}; }

 private:
  static constexpr float kMostLoad = 0.625F;

  // Text is slow to hash again as the table grows.
  static constexpr bool kStoresHashes = std::is_convertible_v<Key, std::string_view>;

  // With less alignment, a bucket for a u64 and a u32 takes 16 bytes instead of 24.
  class PackedNumber {
   public:
    PackedNumber(u64 number) { std::memcpy(halves_, &number, sizeof number); }
    bool operator==(const PackedNumber& other) const {
      return load<u64>(halves_) == load<u64>(other.halves_);
    }

   private:
    u32 halves_[2];
  };

  using StoredKey = std::conditional_t<std::is_same_v<Key, u64>, PackedNumber, Key>;

  tsl::robin_map<StoredKey, Value, KeyHash, std::equal_to<StoredKey>,
                 std::allocator<std::pair<StoredKey, Value>>, kStoresHashes>
      map_;
};

constexpr u64 pair_key(u32 high, u32 low) { return u64{high} << 32 | low; }

}  // namespace rootward
