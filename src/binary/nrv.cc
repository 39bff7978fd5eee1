// A stream mixes whole bytes with 32-bit words of flags, which are read from their highest bit. A set flag
// stands for one literal byte. A clear one begins a match, whose distance and length the variants encode
// differently.
#include "binary/nrv.h"

#include "base/byte_reader.h"

namespace rootward {
namespace {

class NrvStream {
 public:
  explicit NrvStream(Bytes input) : reader_(input) {}

  bool ok() const { return reader_.ok(); }
  u8 byte() { return reader_.read<u8>(); }

  u32 bit() {
    if (bits_left_ == 0) {
      word_ = reader_.read<u32>();
      bits_left_ = 32;
    }
    return word_ >> --bits_left_ & 1;
  }

  // A number from 2 up. Each digit is followed by a flag that is set after the last. A dense number has two
  // digits between its flags.
  u32 number(bool is_dense = false) {
    u32 value = 2 + bit();
    while (bit() == 0 && ok()) {
      if (is_dense) value = (value - 1) * 2 + bit();
      value = value * 2 + bit();
    }
    return value;
  }

 private:
  ByteReader reader_;
  u32 word_ = 0;
  unsigned bits_left_ = 0;
};

u64 nrv_match_length(Nrv format, NrvStream& stream, u32 first_bit) {
  if (format == Nrv::e) {
    if (first_bit != 0) return 2 + stream.bit();
    return stream.bit() != 0 ? 4 + stream.bit() : 4 + u64{stream.number()};
  }
  const u32 length = first_bit * 2 + stream.bit();
  return length != 0 ? 1 + length : 3 + u64{stream.number()};
}

}  // namespace

bool decompress_nrv(Nrv format, Bytes input, std::span<u8> output) {
  constexpr u32 kSameDistance = 2;
  constexpr u32 kEndOfStream = ~u32{0};
  // A match that lies further back than this is one byte longer than it says.
  const u64 far = format == Nrv::b ? 0xd00 : 0x500;
  NrvStream stream(input);
  u64 distance = 1;
  for (std::size_t size = 0; stream.ok();) {
    if (stream.bit() != 0) {
      if (size == output.size()) return false;
      output[size++] = stream.byte();
      continue;
    }
    u32 first_bit = 0;
    if (const u32 high = stream.number(format != Nrv::b); high == kSameDistance) {
      first_bit = stream.bit();
    } else {
      const u32 code = (high - 3) * 256 + stream.byte();
      if (code == kEndOfStream) return stream.ok() && size == output.size();
      distance = 1 + u64{format == Nrv::b ? code : code / 2};
      first_bit = format == Nrv::b ? stream.bit() : ~code & 1;
    }
    const u64 length = nrv_match_length(format, stream, first_bit) + (distance > far ? 1 : 0);
    if (distance > size || length > output.size() - size) return false;
    for (const std::size_t end = size + length; size < end; ++size) output[size] = output[size - distance];
  }
  return false;
}

}  // namespace rootward
