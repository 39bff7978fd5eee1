// A cursor over an ELF file's structures, whose layout depends on its class and byte order.
#pragma once

#include "base/byte_reader.h"
#include "base/limits.h"
#include "binary/elf_file.h"

namespace rootward {

class ElfReader : public ByteReader {
 public:
  ElfReader(const ElfFile& elf, Bytes bytes) : ByteReader(bytes, elf.is_swapped()), wide_(elf.is_64_bit()) {}

  // An address, offset or size.
  u64 word() { return wide_ ? read<u64>() : read<u32>(); }

 private:
  bool wide_;
};

// The string at `offset` of a string table, cut to `longest`; empty if there is none.
inline std::string_view string_at(Bytes table, u64 offset, std::size_t longest = limits::kLongestSymbol) {
  if (offset >= table.size()) return {};
  const std::string_view rest = as_text(table).substr(offset, longest);
  return rest.substr(0, rest.find('\0'));
}

// The notes in a note section or segment.
std::vector<ElfFile::Note> parse_notes(ByteReader reader, u64 alignment = 4);

// The GNU build id among `notes`, in hex; empty if there is none.
std::string build_id_among(std::span<const ElfFile::Note> notes);

}  // namespace rootward
