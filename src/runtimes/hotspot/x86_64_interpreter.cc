#include "runtimes/hotspot/x86_64_interpreter.h"

#include <algorithm>

#include "runtimes/hotspot/x86_64_lookahead.h"

namespace rootward::hotspot {

InterpreterMap::InterpreterMap(const CodeCache& cache, Target target) {
  constexpr u64 kLargestCodelet = 64 << 10;
  for (const NamedCode& codelet : cache.read_codelets())
    scan(codelet,
         target.up_to(codelet.code.begin, std::min(codelet.code.end - codelet.code.begin, kLargestCodelet)));
}

void InterpreterMap::scan(const NamedCode& codelet, std::string_view bytes) {
  constexpr std::string_view kEntry = "method entry point";
  constexpr char kLeave = '\xc9';
  constexpr u64 kHeaderSize = 16;
  bool is_open = codelet.name.find(kEntry) != std::string::npos;
  if (is_open) frameless_.push_back({FramelessCode::intrinsic, codelet.code, codelet.name});
  if (!is_open && bytes.find(kLeave) == std::string_view::npos) return;

  // The code starts at the first aligned address after the header, and the gap is never written.
  for (u64 offset = bytes.find_first_not_of(std::string_view("\0\xcc", 2), kHeaderSize);
       offset < bytes.size();) {
    const Instruction instruction = decode_instruction(bytes.substr(offset), codelet.code.begin + offset);
    offset += std::max<u8>(instruction.length, 1);
    const u64 next = codelet.code.begin + offset;
    if (!is_open) {
      is_open = instruction.kind == Instruction::leave;
      if (is_open) frameless_.push_back({FramelessCode::epilogue, {next, codelet.code.end}});
      continue;
    }
    FramelessCode& open = frameless_.back();
    if (open.kind == FramelessCode::intrinsic && instruction.kind == Instruction::add &&
        instruction.to == x86_64::rbp && instruction.from == x86_64::rsp)
      open.kind = FramelessCode::prologue;
    const bool pushes_method = instruction.kind == Instruction::push && instruction.from == x86_64::rbx;
    const bool leaves =
        instruction.kind == Instruction::jump_register || instruction.kind == Instruction::jump_memory;
    if ((open.kind == FramelessCode::prologue && pushes_method) ||
        (open.kind == FramelessCode::epilogue && leaves)) {
      open.code.end = next;
      is_open = false;
    }
  }
}

const FramelessCode* InterpreterMap::frameless_at(u64 address) const {
  const auto found =
      std::partition_point(frameless_.begin(), frameless_.end(),
                           [&](const FramelessCode& part) { return part.code.end <= address; });
  return found != frameless_.end() && found->code.contains(address) ? &*found : nullptr;
}

}  // namespace rootward::hotspot
