#include "binary/plt.h"

#include <elf.h>

#include <algorithm>

#include "base/byte_reader.h"
#include "binary/symbol_table.h"
#include "isa/aarch64/decoder.h"

namespace rootward {

PltStubs::PltStubs(const Binary& binary) : binary_(binary), elf_(*binary.elf()) {
  if (elf_.arch() == Arch::other) return;
  for (const ElfFile::SectionHeader& header : elf_.section_headers())
    if (header.name.starts_with(".plt") || header.name == ".iplt") sections_.push_back(header);
}

std::optional<PltStubs::Stub> PltStubs::x86_64_stub(u64 address) const {
  for (const u64 start : {address & ~u64{15}, address & ~u64{7}}) {
    ByteReader code(elf_.bytes_at(start));
    const auto accept = [&code](std::string_view bytes) {
      const bool found = as_text(code.rest()).starts_with(bytes);
      if (found) code.skip(bytes.size());
      return found;
    };
    const bool has_landing_pad = accept("\xf3\x0f\x1e\xfa");
    if (accept("\x41\xbb")) code.skip(4);  // mold passes the stub's number in r11.
    accept("\xf2");
    if (accept("\xff\x25")) {
      const i64 displacement = code.read<i32>();
      const u64 slot = start + code.position() + displacement;
      // A stub that is never bound lazily takes 8 bytes, the last two of them a no-op.
      if (address - start >= 8 && accept("\x66\x90") && code.position() == 8) continue;
      return Stub{start, slot};
    }
    if (has_landing_pad && accept("\x68")) {  // The lazy half of a stub pushes its relocation's number.
      ByteReader relocations(elf_.section(".rela.plt").bytes);
      relocations.skip(u64{code.read<u32>()} * sizeof(Elf64_Rela));
      return Stub{start, relocations.read<u64>()};
    }
  }
  return std::nullopt;
}

std::optional<PltStubs::Stub> PltStubs::aarch64_stub(u64 address) const {
  // adrp x16, PAGE; ldr x17, [x16, OFFSET]; add; br
  for (u64 back = 0; back < 16; back += 4) {
    const u64 start = (address & ~u64{3}) - back;
    const Instruction adrp = aarch64::decode(elf_.bytes_at(start));
    const Instruction ldr = aarch64::decode(elf_.bytes_at(start + 4));
    if (adrp.kind == Instruction::page && adrp.first == 16 && ldr.kind == Instruction::load &&
        ldr.first == 17 && ldr.base == 16)
      return Stub{start, adrp.target(start) + ldr.immediate};
  }
  return std::nullopt;
}

const PltStubs::Target* PltStubs::target_of(u64 slot) {
  // The second table can take megabytes, and few stubs need it.
  constexpr std::string_view kTables[] = {".rela.plt", ".rela.dyn"};
  const u32 indirect = elf_.arch() == Arch::x86_64 ? R_X86_64_IRELATIVE : R_AARCH64_IRELATIVE;
  const u32 global = elf_.arch() == Arch::x86_64 ? R_X86_64_GLOB_DAT : R_AARCH64_GLOB_DAT;
  const u32 jump = elf_.arch() == Arch::x86_64 ? R_X86_64_JUMP_SLOT : R_AARCH64_JUMP_SLOT;
  while (targets_.find(slot) == nullptr && tables_read_ < std::size(kTables)) {
    const Bytes table = elf_.section(kTables[tables_read_++]).bytes;
    for (std::size_t offset = 0; offset + sizeof(Elf64_Rela) <= table.size(); offset += sizeof(Elf64_Rela)) {
      const auto entry = load<Elf64_Rela>(table.data() + offset);
      const u32 type = ELF64_R_TYPE(entry.r_info);
      if (type == indirect) targets_[entry.r_offset].resolver = entry.r_addend;
      if (type == global || type == jump) targets_[entry.r_offset].symbol = ELF64_R_SYM(entry.r_info);
    }
  }
  return targets_.find(slot);
}

std::optional<ElfSymbol> PltStubs::stub_at(u64 address) {
  const auto holds = [address](const auto& header) { return address - header.address < header.size; };
  if (std::none_of(sections_.begin(), sections_.end(), holds)) return std::nullopt;
  const auto stub = elf_.arch() == Arch::x86_64 ? x86_64_stub(address) : aarch64_stub(address);
  const Target* target = stub ? target_of(stub->slot) : nullptr;
  if (target == nullptr) return std::nullopt;

  std::optional<ElfSymbol> callee;
  if (target->symbol == 0)
    callee = binary_.function_at(target->resolver);
  else if (const SymbolTable imports(elf_, SHT_DYNSYM); target->symbol < imports.size())
    callee = imports[target->symbol];
  if (!callee || callee->name.empty()) return std::nullopt;
  return ElfSymbol{.name = callee->name, .address = stub->start, .type = STT_FUNC};
}

}  // namespace rootward
