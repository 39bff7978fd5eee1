#include "runtimes/go/runtime_code.h"

#include <algorithm>

#include "isa/aarch64/decoder.h"
#include "isa/x86_64/decoder.h"

namespace rootward::go {
namespace {

std::vector<u64> relative_operands(const RuntimeCode::Piece& code) {
  std::vector<u64> found;
  x86_64::Details details;
  for (u64 at = 0; x86_64::decode_with_details(code.bytes.subspan(at), details).length != 0;) {
    at += details.length;
    for (const ZydisDecodedOperand& operand : std::span(details.operands, details.operand_count_visible))
      if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_RIP)
        found.push_back(code.address + at + operand.mem.disp.value);
  }
  return found;
}

// Go's assembler puts the instruction that adds the offset right after the one that gives the page.
std::vector<u64> paged_operands(const RuntimeCode::Piece& code) {
  std::vector<u64> found;
  for (u64 at = 0; at + 2 * aarch64::kInstructionSize <= code.bytes.size(); at += aarch64::kInstructionSize) {
    const Instruction page = aarch64::decode(code.bytes.subspan(at));
    const Instruction use = aarch64::decode(code.bytes.subspan(at + aarch64::kInstructionSize));
    if (page.kind == Instruction::page && use.base == page.first)
      found.push_back(page.target(code.address + at) + use.immediate);
  }
  return found;
}

}  // namespace

RuntimeCode::RuntimeCode(const ElfFile& elf, const Pclntab& table) {
  constexpr u64 kLongest = 4096;
  // Wrappers between calling conventions have the same names, but are not assembly of their own.
  enum Kind : u8 { switcher, assembly, compiled };
  const std::tuple<std::string_view, Kind, Piece*> wanted[] = {
      {"runtime.systemstack", switcher, &systemstack},
      {"runtime.nanotime1", switcher, &nanotime},
      {"gogo", switcher, &gogo},
      {"runtime.load_g", assembly, &load_g},
      {"runtime/pprof.runtime_setProfLabel", compiled, &set_labels},
      {"runtime.atomicAllG", compiled, &all_goroutines},
      {"runtime.forEachGRace", compiled, &each_goroutine},
      {"runtime.malg", compiled, &make_goroutine}};
  for (u32 index = 0; index < table.function_count(); ++index) {
    const std::optional<Function> function = table.function(index);
    if (!function) continue;
    has_cgo |= function->name == "crosscall2";
    for (const auto& [name, kind, piece] : wanted) {
      if (function->name != name) continue;
      if (kind == switcher   ? !function->writes_sp
          : kind == assembly ? !function->is_assembly
                             : piece->address != 0)
        continue;
      const Bytes code = elf.bytes_at(function->entry);
      *piece = {function->entry,
                code.first(std::min<u64>({code.size(), function->end - function->entry, kLongest}))};
    }
  }
}

u64 labels_offset(Arch arch, const RuntimeCode& code) {
  // Its other stores go to the stack, or to the start of the write barrier's buffer.
  i64 largest = 0;
  for (Bytes rest = code.set_labels.bytes; !rest.empty();) {
    const Instruction next = arch == Arch::x86_64 ? x86_64::decode(rest) : aarch64::decode(rest);
    if (next.length == 0) break;
    if (next.kind == Instruction::store) largest = std::max(largest, next.immediate);
    rest = rest.subspan(next.length);
  }
  return largest >= 256 ? largest : 0;
}

std::vector<u64> data_addresses(Arch arch, const RuntimeCode::Piece& code) {
  return arch == Arch::x86_64 ? relative_operands(code) : paged_operands(code);
}

}  // namespace rootward::go
