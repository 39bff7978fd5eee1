// Finds the entry of .eh_frame or .debug_frame that covers an address.
#pragma once

#include "base/byte_reader.h"
#include "unwind/frame_rule.h"

namespace rootward {

struct CfiSection {
  u64 address = 0;
  Bytes bytes;
};

// A frame description entry, with what it needs from its common entry.
struct Fde {
  u64 start = 0;
  u64 end = 0;
  u64 code_alignment = 1;
  i64 data_alignment = 1;
  unsigned return_register = 0;
  u8 pointer_encoding = 0;
  bool is_signal_frame = false;
  Bytes initial_instructions;
  CfiSection instructions;
};

// Reads a DW_EH_PE pointer. `in` reads bytes that were linked at `base`.
u64 read_encoded_pointer(ByteReader& in, u8 encoding, u64 base);

class CfiTable {
 public:
  // `header` is .eh_frame_hdr. Where it is missing or has no search table,
  // `frames` is scanned once.
  static CfiTable eh_frame(CfiSection frames, CfiSection header);
  static CfiTable debug_frame(Bytes frames);

  // Where a header says that .eh_frame starts, for files without section headers.
  static std::optional<u64> frames_address(CfiSection header);

  std::optional<Fde> find(u64 address) const;

 private:
  struct Entry {
    u64 start;
    u64 offset;
  };

  void scan();
  std::optional<u64> offset_for(u64 address) const;
  std::optional<Fde> parse_fde(u64 offset) const;
  bool parse_cie(u64 offset, Fde& fde, bool& has_augmentation_data) const;

  CfiSection frames_;
  bool is_debug_frame_ = false;
  u64 header_address_ = 0;
  Bytes search_table_;          // Pairs of 32-bit offsets from the header: a start, and its entry.
  std::vector<Entry> scanned_;  // Sorted by start.
};

}  // namespace rootward
