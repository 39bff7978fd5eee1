// compare_rules FILE: compares our row for every range of code in an ELF file with libdw's.
#include <dwarf.h>
#include <elf.h>
#include <elfutils/libdw.h>
#include <fmt/core.h>

#include <cstdlib>

#include "unwind/cfi_program.h"
#include "unwind/unwind_table.h"

namespace rootward {
namespace {

bool same_cfa(const FrameRule& ours, Dwarf_Frame* theirs) {
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_cfa(theirs, &operations, &count) != 0 || count == 0) return false;
  if (!ours.cfa_expression.empty()) return operations[0].atom == ours.cfa_expression[0];
  return count == 1 && operations[0].atom == DW_OP_bregx && operations[0].number == ours.cfa_register &&
         static_cast<i64>(operations[0].number2) == ours.cfa_offset;
}

bool same_register(const Abi& abi, const RegisterRule& ours, Dwarf_Frame* theirs) {
  Dwarf_Op room[3];
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_register(theirs, ours.number, room, &operations, &count) != 0) return false;
  const bool is_value = count > 0 && operations[count - 1].atom == DW_OP_stack_value;
  const i64 offset =
      count > 1 && operations[1].atom == DW_OP_plus_uconst ? static_cast<i64>(operations[1].number) : 0;
  switch (ours.kind) {
    // libdw fills in the ABI's defaults where the tables say nothing.
    case RegisterRule::same: return count == 0 || (ours.number == abi.sp && is_value && offset == 0);
    case RegisterRule::undefined: return count == 0 && operations == room;
    case RegisterRule::in_register:
      return count == 1 && operations[0].atom == DW_OP_regx &&
             static_cast<i64>(operations[0].number) == ours.operand;
    case RegisterRule::at_offset:
    case RegisterRule::is_offset:
      return count > 0 && operations[0].atom == DW_OP_call_frame_cfa && offset == ours.operand &&
             is_value == (ours.kind == RegisterRule::is_offset);
    case RegisterRule::at_expression:
    case RegisterRule::is_expression:
      return count > 1 && operations[1].atom == ours.expression[0] &&
             is_value == (ours.kind == RegisterRule::is_expression);
  }
  return false;
}

// The compact rule must say what the row says.
bool same_compact(const Abi& abi, const Rule& rule, const FrameRule& row) {
  if (rule.kind == Rule::general || rule.kind == Rule::root) return true;
  return row.cfa_register == (rule.kind == Rule::from_sp ? abi.sp : abi.fp) &&
         rule.cfa_offset == row.cfa_offset && rule.return_offset == row.of(abi.return_address).operand &&
         rule.fp_offset == row.of(abi.fp).operand;
}

bool same_row(Arch arch, const std::optional<FrameRule>& ours, Dwarf_Frame* theirs, bool is_signal_frame) {
  if (!ours || ours->is_signal_frame != is_signal_frame || !same_cfa(*ours, theirs)) return false;
  const Abi abi = abi_of(arch);
  for (unsigned number = 0; number <= std::max(abi.return_address, abi.sp); ++number)
    if (!same_register(abi, ours->of(number), theirs)) return false;
  return same_compact(abi, compile_rule(arch, *ours), *ours);
}

int compare_rules(const std::string& path) {
  const Result<UniqueFd> file = open_for_reading(path);
  if (!file) return 1;
  const Result<std::unique_ptr<ElfFile>> elf = ElfFile::open(file->get(), path);
  if (!elf) return 1;
  const ElfFile::Section frames = (*elf)->section(".eh_frame");
  const ElfFile::Section header = (*elf)->segment(PT_GNU_EH_FRAME);
  const CfiTable table = CfiTable::eh_frame({frames.address, frames.bytes}, {header.address, header.bytes});
  const auto our_row = [&](u64 address) {
    const std::optional<Fde> fde = table.find(address);
    return fde ? cfi_row(*fde, address) : std::nullopt;
  };

  elf_version(EV_CURRENT);
  Elf* their_elf = elf_begin(file->get(), ELF_C_READ_MMAP, nullptr);
  Dwarf_CFI* their_table = dwarf_getcfi_elf(their_elf);
  u64 rows = 0;
  u64 differences = 0;
  for (const ElfFile::SectionHeader& section : (*elf)->section_headers()) {
    if ((section.flags & SHF_EXECINSTR) == 0) continue;
    for (u64 address = section.address, end = 0; address < section.address + section.size; address = end) {
      Dwarf_Frame* theirs = nullptr;
      end = address + 1;
      bool agrees = false;
      if (dwarf_cfi_addrframe(their_table, address, &theirs) == 0) {
        bool is_signal_frame = false;
        dwarf_frame_info(theirs, nullptr, &end, &is_signal_frame);
        agrees = same_row((*elf)->arch(), our_row(address), theirs, is_signal_frame) &&
                 same_row((*elf)->arch(), our_row(end - 1), theirs, is_signal_frame);
        ++rows;
        std::free(theirs);
      } else {
        agrees = !our_row(address);
      }
      if (!agrees && ++differences <= 20) fmt::print("differs {:#x}\n", address);
    }
  }
  dwarf_cfi_end(their_table);
  elf_end(their_elf);
  fmt::print("rows {}\ndifferences {}\n", rows, differences);
  return 0;
}

}  // namespace
}  // namespace rootward

int main(int argc, char** argv) { return argc == 2 ? rootward::compare_rules(argv[1]) : 2; }
