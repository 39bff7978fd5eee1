// A bounds-checked cursor over untrusted bytes.
#pragma once

#include <type_traits>
#include <utility>

#include "base/bytes.h"

namespace rootward {

// A read past the end yields zeros and makes ok() false from then on, so a parser
// reads a whole structure and checks once.
class ByteReader {
 public:
  ByteReader() = default;
  // `swapped`: the integers are in the other byte order than the host's.
  explicit ByteReader(Bytes bytes, bool swapped = false) : bytes_(bytes), swapped_(swapped) {}

  bool ok() const { return ok_; }
  bool at_end() const { return position_ == bytes_.size(); }
  std::size_t position() const { return position_; }
  std::size_t remaining() const { return bytes_.size() - position_; }
  Bytes rest() const { return bytes_.subspan(position_); }

  void fail() {
    ok_ = false;
    position_ = bytes_.size();
  }

  void seek(u64 position) {
    if (position > bytes_.size() || !ok_) return fail();
    position_ = position;
  }

  void skip(u64 size) { take(size); }

  Bytes take(u64 size) {
    if (size > remaining()) {
      fail();
      return {};
    }
    position_ += size;
    return bytes_.subspan(position_ - size, size);
  }

  template <class T>
  T read() {
    static_assert(std::is_integral_v<T>);
    const Bytes bytes = take(sizeof(T));
    if (bytes.empty()) return 0;
    const T value = load<T>(bytes.data());
    if (!swapped_) return value;
    return static_cast<T>(__builtin_bswap64(static_cast<u64>(value)) >> (64 - 8 * sizeof(T)));
  }

  [[gnu::always_inline]] u64 uleb() {
    if (position_ < bytes_.size() && bytes_[position_] < 0x80) [[likely]]
      return bytes_[position_++];
    return leb(false);
  }

  i64 sleb() { return static_cast<i64>(leb(true)); }

  // Text up to a NUL, which is consumed too.
  std::string_view c_string() {
    const std::size_t length = as_text(rest()).find('\0');
    const std::string_view text = as_text(take(length));
    skip(1);
    return text;
  }

 private:
  [[gnu::always_inline]] u64 leb(bool is_signed) {
    const auto [value, size] = decode_leb(rest(), is_signed);
    position_ += size;
    if (size == 0) fail();
    return value;
  }

  // The number and its size, which is 0 if it has no end. It is static so that a reader's address need not be
  // taken, which would keep the reader out of registers.
  static std::pair<u64, std::size_t> decode_leb(Bytes bytes, bool is_signed) {
    u64 value = 0;
    for (unsigned size = 0, shift = 0; size < bytes.size() && shift < 128; shift += 7) {
      const u8 byte = bytes[size++];
      if (shift < 64) value |= u64{byte & 0x7fU} << shift;
      if ((byte & 0x80) != 0) continue;
      if (is_signed && shift < 57 && (byte & 0x40) != 0) value |= ~u64{0} << (shift + 7);
      return {value, size};
    }
    return {0, 0};
  }

  Bytes bytes_;
  std::size_t position_ = 0;
  bool swapped_ = false;
  bool ok_ = true;
};

}  // namespace rootward
