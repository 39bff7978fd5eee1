#include "unwind/cfi_table.h"

#include <dwarf.h>

#include <algorithm>

#include "base/limits.h"

namespace rootward {
namespace {

// The start of a CIE or FDE. `body` ends where the entry does, and counts from the section's start.
struct EntryHeader {
  ByteReader body;
  u64 end = 0;
  std::optional<u64> cie_offset;  // Empty for a CIE.
};

std::optional<EntryHeader> read_entry_header(Bytes section, u64 offset, bool is_debug_frame) {
  ByteReader in(section);
  in.seek(offset);
  u64 length = in.read<u32>();
  const bool is_64_bit = length == 0xffffffff;
  if (is_64_bit) length = in.read<u64>();
  if (!in.ok() || length == 0 || length > in.remaining()) return std::nullopt;
  const u64 id_position = in.position();
  EntryHeader header{ByteReader(section.first(id_position + length)), id_position + length};
  header.body.seek(id_position);
  if (length > limits::kLargestFunctionTable) header.body.fail();
  const bool wide_id = is_64_bit && is_debug_frame;
  const u64 id = wide_id ? header.body.read<u64>() : header.body.read<u32>();
  if (!is_debug_frame && id != 0) header.cie_offset = id_position - id;
  if (is_debug_frame && id != (wide_id ? ~u64{0} : 0xffffffff)) header.cie_offset = id;
  return header;
}

}  // namespace

u64 read_encoded_pointer(ByteReader& in, u8 encoding, u64 base) {
  if (encoding == DW_EH_PE_omit) return 0;
  u64 origin = 0;
  switch (encoding & 0x70) {
    case DW_EH_PE_absptr: break;
    case DW_EH_PE_pcrel: origin = base + in.position(); break;
    case DW_EH_PE_datarel: origin = base; break;
    default: in.fail();
  }
  switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8: return origin + in.read<u64>();
    case DW_EH_PE_uleb128: return origin + in.uleb();
    case DW_EH_PE_sleb128: return origin + in.sleb();
    case DW_EH_PE_udata2: return origin + in.read<u16>();
    case DW_EH_PE_sdata2: return origin + in.read<i16>();
    case DW_EH_PE_udata4: return origin + in.read<u32>();
    case DW_EH_PE_sdata4: return origin + in.read<i32>();
    default: in.fail(); return 0;
  }
}

std::optional<u64> CfiTable::frames_address(CfiSection header) {
  ByteReader in(header.bytes);
  const auto version = in.read<u8>();
  const auto encoding = in.read<u8>();
  in.skip(2);
  const u64 address = read_encoded_pointer(in, encoding, header.address);
  return in.ok() && version == 1 ? std::optional(address) : std::nullopt;
}

CfiTable CfiTable::eh_frame(CfiSection frames, CfiSection header) {
  CfiTable table;
  table.frames_ = frames;
  table.header_address_ = header.address;
  ByteReader in(header.bytes);
  const auto version = in.read<u8>();
  const auto address_encoding = in.read<u8>();
  const auto count_encoding = in.read<u8>();
  const auto table_encoding = in.read<u8>();
  read_encoded_pointer(in, address_encoding, header.address);
  const u64 count = read_encoded_pointer(in, count_encoding, header.address);
  if (in.ok() && version == 1 && table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
      count <= in.remaining() / 8)
    table.search_table_ = in.take(count * 8);
  if (table.search_table_.empty()) table.scan();
  return table;
}

CfiTable CfiTable::debug_frame(Bytes frames) {
  CfiTable table;
  table.frames_ = {0, frames};
  table.is_debug_frame_ = true;
  table.scan();
  return table;
}

void CfiTable::scan() {
  for (u64 offset = 0; offset + 4 <= std::min<u64>(frames_.bytes.size(), limits::kLargestSection);) {
    // A terminator in the middle is left by some partial links.
    if (load<u32>(frames_.bytes.data() + offset) == 0) {
      offset += 4;
      continue;
    }
    const auto header = read_entry_header(frames_.bytes, offset, is_debug_frame_);
    if (!header) break;
    // Linkers keep the entries of discarded functions, with a start of 0.
    if (const auto fde = parse_fde(offset); fde && fde->start != 0 && fde->start < fde->end)
      scanned_.push_back({fde->start, offset});
    offset = header->end;
  }
  std::sort(scanned_.begin(), scanned_.end(),
            [](const Entry& a, const Entry& b) { return a.start < b.start; });
}

std::optional<u64> CfiTable::offset_for(u64 address) const {
  const auto entry = [&](std::size_t index) -> Entry {
    if (search_table_.empty()) return scanned_[index];
    const u8* pair = search_table_.data() + index * 8;
    return {header_address_ + load<i32>(pair), header_address_ + load<i32>(pair + 4) - frames_.address};
  };
  std::size_t low = 0;
  for (std::size_t high = search_table_.empty() ? scanned_.size() : search_table_.size() / 8; low < high;) {
    const std::size_t middle = (low + high) / 2;
    if (entry(middle).start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low == 0 ? std::nullopt : std::optional(entry(low - 1).offset);
}

std::optional<Fde> CfiTable::find(u64 address) const {
  const std::optional<u64> offset = offset_for(address);
  const std::optional<Fde> fde = offset ? parse_fde(*offset) : std::nullopt;
  return fde && fde->start <= address && address < fde->end ? fde : std::nullopt;
}

std::optional<Fde> CfiTable::parse_fde(u64 offset) const {
  auto header = read_entry_header(frames_.bytes, offset, is_debug_frame_);
  Fde fde;
  bool has_augmentation_data = false;
  if (!header || !header->cie_offset || !parse_cie(*header->cie_offset, fde, has_augmentation_data))
    return std::nullopt;
  ByteReader& in = header->body;
  fde.start = read_encoded_pointer(in, fde.pointer_encoding, frames_.address);
  fde.end = fde.start + read_encoded_pointer(in, fde.pointer_encoding & 0x0f, 0);
  if (has_augmentation_data) in.skip(in.uleb());
  fde.instructions = {frames_.address + in.position(), in.rest()};
  return in.ok() ? std::optional(fde) : std::nullopt;
}

bool CfiTable::parse_cie(u64 offset, Fde& fde, bool& has_augmentation_data) const {
  auto header = read_entry_header(frames_.bytes, offset, is_debug_frame_);
  if (!header || header->cie_offset) return false;
  ByteReader& in = header->body;
  const auto version = in.read<u8>();
  // Every entry that refers to this one reads it again.
  constexpr std::size_t kLongestAugmentation = 16;
  if (as_text(in.rest()).substr(0, kLongestAugmentation).find('\0') == std::string_view::npos) return false;
  const std::string_view augmentation = in.c_string();
  if (version != 1 && version != 3 && version != 4) return false;
  if (version == 4 && (in.read<u8>() != sizeof(u64) || in.read<u8>() != 0)) return false;
  fde.code_alignment = in.uleb();
  fde.data_alignment = in.sleb();
  const u64 return_register = version == 1 ? in.read<u8>() : in.uleb();
  if (return_register >= Registers::kCount) return false;
  fde.return_register = return_register;

  has_augmentation_data = augmentation.starts_with('z');
  ByteReader data(has_augmentation_data ? in.take(in.uleb()) : Bytes{});
  for (const char letter : augmentation.substr(has_augmentation_data ? 1 : 0)) {
    switch (letter) {
      case 'R': fde.pointer_encoding = data.read<u8>(); break;
      case 'P': read_encoded_pointer(data, data.read<u8>() & 0x0f, 0); break;
      case 'L': data.skip(1); break;
      case 'S': fde.is_signal_frame = true; break;
      case 'B':
      case 'G': break;
      default: return false;
    }
  }
  fde.initial_instructions = in.rest();
  return in.ok() && data.ok();
}

}  // namespace rootward
