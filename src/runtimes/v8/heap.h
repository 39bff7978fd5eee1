// Reads single objects of V8's heap. Any of them may be damaged, or have gone since the sample.
#pragma once

#include <functional>

#include "base/hash_map.h"
#include "runtimes/v8/layout.h"
#include "runtimes/work_budget.h"

namespace rootward::v8 {

// A word as V8 stores it: an object's address plus 1, or a small integer in the upper half.
using Tagged = u64;

constexpr bool is_object(Tagged value) { return (value & 7) == 1; }
constexpr i32 small_integer(Tagged value) { return static_cast<i32>(value >> 32); }
constexpr Tagged without_weak_bit(Tagged value) { return value & ~u64{2}; }

constexpr u64 kChunkSize = 256 << 10;    // The heap is made of these, aligned.
constexpr u64 kLargestArray = 16 << 20;  // In bytes. No larger one is read.

// The first bytes of an object. A field beyond those that could be read is 0.
struct Object {
  static constexpr u32 kNoType = ~u32{0};

  template <class T = Tagged>
  T at(u64 offset) const {
    return offset <= bytes.size() - sizeof(T) ? load<T>(bytes.data() + offset) : 0;
  }
  bool is_string() const { return type < 0x80; }

  Tagged self = 0;
  u32 type = kNoType;
  std::array<u8, 128> bytes{};
};

// Every read is charged to the budget, and fails once that is spent.
class Heap {
 public:
  Heap(Host& host, const Layout& layout, WorkBudget& budget)
      : host_(host), layout_(layout), budget_(budget) {}

  const Layout& layout() const { return layout_; }
  WorkBudget& budget() { return budget_; }

  // Empty unless all of them can be read.
  std::string bytes(u64 address, u64 size);

  // As much as can be read of the chunk that starts there.
  std::string chunk(u64 start);

  // 0 if it cannot be read.
  Tagged field(Tagged object, u64 offset);
  Tagged element(Tagged array, u64 index) { return field(array, kElementsOffset + index * sizeof(Tagged)); }

  // Follows a string that is being moved.
  Object object(Tagged value);
  u32 type_with_map(Tagged map);
  void forget_maps() { types_.clear(); }

  // The content of an array whose elements have `unit` bytes.
  std::string elements(Tagged array, u64 unit = 1);

  // Gives a string's characters in order, a piece at a time. False if some are missing.
  using TakeText = std::function<void(std::string_view piece, bool is_wide)>;
  bool visit_string(Tagged string, const TakeText& take);

  // In UTF-8. Nothing if it is no string, or too long for a name.
  std::optional<std::string> text(Tagged string);

  // The address of the v8::internal::Heap that an object belongs to, or 0.
  u64 owner_of(Tagged object);

 private:
  Object object_in_place(Tagged value);
  std::size_t read(u64 address, std::span<u8> into);

  Host& host_;
  const Layout& layout_;
  WorkBudget& budget_;
  HashMap<u64, u32> types_;  // By map.
};

// The length of a string, in characters.
inline u32 string_length(const Object& string) { return string.is_string() ? string.at<u32>(12) : 0; }

}  // namespace rootward::v8
