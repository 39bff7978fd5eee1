#include <algorithm>

#include "isa/x86_64/decoder.h"
#include "runtimes/hotspot/processor.h"

namespace rootward::hotspot {

void scan_x86_64_codelet(const NamedCode& codelet, bool is_entry, std::string_view bytes,
                         std::vector<FramelessCode>& found) {
  constexpr char kLeave = '\xc9';
  bool is_open = is_entry;
  if (is_open) found.push_back({FramelessCode::intrinsic, codelet.code, codelet.name});
  if (!is_open && bytes.find(kLeave) == std::string_view::npos) return;

  // The code starts at the first aligned address after the header, and the gap is never written.
  for (u64 offset = bytes.find_first_not_of(std::string_view("\0\xcc", 2)); offset < bytes.size();) {
    const Instruction instruction = x86_64::decode(as_bytes(bytes.substr(offset)));
    offset += std::max<u8>(instruction.length, 1);
    const u64 next = codelet.code.begin + offset;
    if (!is_open) {
      is_open = instruction.updated == x86_64::rsp && instruction.base == x86_64::rbp;  // leave
      if (is_open) found.push_back({FramelessCode::epilogue, {next, codelet.code.end}});
      continue;
    }
    FramelessCode& open = found.back();
    if (open.kind == FramelessCode::intrinsic && instruction.kind == Instruction::add &&
        instruction.first == x86_64::rbp && instruction.base == x86_64::rsp)
      open.kind = FramelessCode::prologue;
    const bool pushes_method = instruction.writeback < 0 && instruction.first == x86_64::rbx;
    const bool leaves = instruction.flow == Flow::indirect_jump;
    if ((open.kind == FramelessCode::prologue && pushes_method) ||
        (open.kind == FramelessCode::epilogue && leaves)) {
      open.code.end = next;
      is_open = false;
    }
  }
}

}  // namespace rootward::hotspot
