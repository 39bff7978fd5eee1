// compare_inference FILE: hides the tables of an aarch64 file from the inference, and compares its rule
// with theirs at every instruction. Also counts where it would overrule them.
#include <elf.h>
#include <fmt/core.h>

#include "binary/binary.h"
#include "unwind/aarch64_inference.h"
#include "unwind/cfi_program.h"
#include "unwind/cfi_table.h"

namespace rootward {
namespace {

struct FileCode final : CodeView {
  FileCode(const ElfFile& file, const CfiTable* cfi) : elf(file), table(cfi) {}

  Bytes bytes_at(u64 address) override { return elf.bytes_at(address); }

  std::optional<Rule> table_rule(u64 address) override {
    const std::optional<Fde> fde = table != nullptr ? table->find(address) : std::nullopt;
    const std::optional<FrameRule> row = fde ? cfi_row(*fde, address) : std::nullopt;
    return row ? std::optional(compile_rule(Arch::aarch64, *row)) : std::nullopt;
  }

  const ElfFile& elf;
  const CfiTable* table;
};

// A saved register is in two places until it is overwritten, and again once it is reloaded.
bool contradicts(const Rule& table, const Rule& inferred) {
  const auto differ = [](i16 a, i16 b) { return a != 0 && b != 0 && a != b; };
  return table.kind == inferred.kind &&
         (table.cfa_offset != inferred.cfa_offset || differ(table.return_offset, inferred.return_offset) ||
          differ(table.fp_offset, inferred.fp_offset));
}

int compare_inference(const std::string& path) {
  const Result<std::shared_ptr<Binary>> binary = open_binary(path);
  if (!binary || (*binary)->elf() == nullptr) return 1;
  const ElfFile& elf = *(*binary)->elf();
  const ElfFile::Section frames = elf.section(".eh_frame");
  const ElfFile::Section header = elf.segment(PT_GNU_EH_FRAME);
  const ElfFile::Section text = elf.section(".text");
  const CfiTable table = CfiTable::eh_frame({frames.address, frames.bytes}, {header.address, header.bytes});
  FileCode with_tables(elf, &table);
  FileCode bare(elf, nullptr);
  u64 instructions = 0, inferred = 0, contradicted = 0, overruled = 0;
  for (u64 address = text.address; address < text.address + text.bytes.size(); address += 4) {
    const std::optional<Rule> stated = with_tables.table_rule(address);
    // Padding is never run, and has the rule of whatever lies before it.
    if (!stated || stated->kind > Rule::from_fp || load<u32>(elf.bytes_at(address).data()) == 0xd503201f)
      continue;
    ++instructions;
    const u64 start = table.find(address)->start;
    if (aarch64::mend_table_rule(with_tables, start, address, *stated) != *stated && ++overruled <= 100)
      fmt::print("overrules {:#x}\n", address);
    const std::optional<Rule> rule = aarch64::infer_rule(bare, address, false);
    inferred += rule ? 1 : 0;
    if (rule && contradicts(*stated, *rule) && ++contradicted <= 100)
      fmt::print("contradicts {:#x}\n", address);
  }
  fmt::print("instructions {}\ninferred {}\ncontradicted {}\noverruled {}\n", instructions, inferred,
             contradicted, overruled);
  return 0;
}

}  // namespace
}  // namespace rootward

int main(int argc, char** argv) { return argc == 2 ? rootward::compare_inference(argv[1]) : 2; }
