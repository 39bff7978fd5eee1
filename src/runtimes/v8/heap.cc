#include "runtimes/v8/heap.h"

#include <unistr.h>

#include "base/byte_reader.h"

namespace rootward::v8 {
namespace {

constexpr u64 kHeapBytesPerWork = 2048;

// The low bits of a string's type.
enum StringShape : u32 { sequential = 0, joined = 1, external = 2, sliced = 3, thin = 5 };
constexpr u32 kOneByteString = 8;
constexpr u32 kUncachedString = 16;

}  // namespace

std::size_t Heap::read(u64 address, std::span<u8> into) {
  return budget_.work(1 + into.size() / kHeapBytesPerWork) ? host_.memory().read(address, into) : 0;
}

std::string Heap::bytes(u64 address, u64 size) {
  if (size > kLargestArray || !budget_.work(size / kHeapBytesPerWork)) return {};
  std::string content(size, '\0');
  return read(address, {reinterpret_cast<u8*>(content.data()), size}) == size ? content : std::string();
}

std::string Heap::chunk(u64 start) {
  if (!budget_.work(kChunkSize / kHeapBytesPerWork)) return {};
  std::string content(kChunkSize, '\0');
  content.resize(read(start, {reinterpret_cast<u8*>(content.data()), kChunkSize}));
  return content;
}

Tagged Heap::field(Tagged object, u64 offset) {
  std::array<u8, sizeof(Tagged)> word{};
  return is_object(object) && read(object - 1 + offset, word) == word.size() ? load<Tagged>(word.data()) : 0;
}

u32 Heap::type_with_map(Tagged map) {
  constexpr std::size_t kMostMaps = 4096;
  if (const u32* known = types_.find(map)) return *known;
  const auto type_in = [this](Tagged any) { return static_cast<u16>(field(any, 8) >> 32); };
  if (!is_object(map) || type_in(field(map, 0)) != layout_.types.map) return Object::kNoType;
  const u64 word = field(map, 8);
  if (word == 0) return Object::kNoType;
  if (types_.size() == kMostMaps) types_.clear();
  return types_[map] = static_cast<u16>(word >> 32);
}

Object Heap::object_in_place(Tagged value) {
  Object found{value};
  if (is_object(value) && read(value - 1, found.bytes) >= 2 * sizeof(Tagged))
    found.type = type_with_map(found.at(0));
  return found;
}

// A collection of young objects takes milliseconds. Meanwhile, one that it has copied has its new address in
// place of its map.
Object Heap::object(Tagged value) {
  const Object found = object_in_place(value);
  if (found.at(0) == 0 || !is_object(found.at(0) + 1)) return found;
  const Object moved = object_in_place(found.at(0) + 1);
  return moved.is_string() && string_length(moved) == found.at<u32>(12) ? moved : found;
}

std::string Heap::elements(Tagged array, u64 unit) {
  const i32 length = small_integer(field(array, kLengthOffset));
  return length > 0 ? bytes(array - 1 + kElementsOffset, length * unit) : std::string();
}

bool Heap::visit_string(Tagged string, const TakeText& take) {
  constexpr u64 kPiece = 1 << 19;
  struct Part {
    Tagged string;
    u64 skipped;
    u64 length;
  };
  std::vector<Part> parts{{string, 0, string_length(object(string))}};
  while (!parts.empty()) {
    const Part part = parts.back();
    parts.pop_back();
    const Object found = object(part.string);
    if (!found.is_string() || part.skipped + part.length > string_length(found)) return false;
    const u32 shape = found.type & 7;
    if (shape == joined) {
      const u64 first = string_length(object(found.at(16)));
      const u64 in_first = std::min(part.length, first - std::min(first, part.skipped));
      if (in_first != part.length)
        parts.push_back({found.at(24), part.skipped + in_first - first, part.length - in_first});
      if (in_first != 0) parts.push_back({found.at(16), part.skipped, in_first});
    } else if (shape == sliced || shape == thin) {
      const u32 offset = shape == sliced ? small_integer(found.at(24)) : 0;
      parts.push_back({found.at(16), part.skipped + offset, part.length});
    } else if (shape == sequential || (shape == external && (found.type & kUncachedString) == 0)) {
      const u64 unit = (found.type & kOneByteString) != 0 ? 1 : 2;
      const u64 start = shape == external ? found.at(24) : found.self - 1 + kElementsOffset;
      for (u64 done = 0; done < part.length; done += kPiece) {
        const std::string piece =
            bytes(start + (part.skipped + done) * unit, std::min(kPiece, part.length - done) * unit);
        if (piece.empty()) return false;
        take(piece, unit == 2);
      }
      // The collector may have moved it meanwhile, and given its place to another object.
      if (field(found.self, 0) != found.at(0)) return false;
    } else {
      return false;
    }
  }
  return true;
}

std::optional<std::string> Heap::text(Tagged string) {
  constexpr u32 kLongestName = 4096;
  if (string_length(object(string)) > kLongestName) return std::nullopt;
  std::vector<u16> units;
  const bool is_whole = visit_string(string, [&](std::string_view piece, bool is_wide) {
    for (ByteReader reader(as_bytes(piece)); !reader.at_end();)
      units.push_back(is_wide ? reader.read<u16>() : reader.read<u8>());
  });
  if (!is_whole || units.size() > kLongestName) return std::nullopt;
  // A surrogate without its partner becomes U+FFFD.
  std::string utf8;
  for (std::size_t index = 0; index < units.size();) {
    ucs4_t character = 0;
    std::array<u8, 4> bytes{};
    index += u16_mbtouc(&character, &units[index], units.size() - index);
    utf8 += as_text(Bytes(bytes).first(u8_uctomb(bytes.data(), character, bytes.size())));
  }
  return utf8;
}

// A chunk's record has the heap's address just before that of the chunk's first object. The record starts the
// chunk or, in later releases, the chunk's second word points to it.
u64 Heap::owner_of(Tagged object) {
  const u64 chunk = object / kChunkSize * kChunkSize;
  Object record;
  if (read(layout_.major < 12 ? chunk : field(chunk + 1, 8), record.bytes) == 0) return 0;
  for (u64 offset = 8; offset < record.bytes.size(); offset += sizeof(u64))
    if (const u64 start = record.at(offset); start > chunk && start < object) return record.at(offset - 8);
  return 0;
}

}  // namespace rootward::v8
