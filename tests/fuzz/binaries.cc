// The targets that stand for a profiled program's file: samples in it are walked and named.
#include <elf.h>

#include "base/byte_reader.h"
#include "binary/symbol_table.h"
#include "resolve/resolver.h"
#include "runtimes/go/find_pclntab.h"
#include "target.h"
#include "unwind/cfi_program.h"

namespace rootward::fuzz {
namespace {

constexpr u64 kStackStart = 0x7000'0000;
constexpr std::size_t kMostPlaces = 24;

// A piece that starts with the address at which it is linked.
ElfFile::Section section_in(Bytes piece) {
  ByteReader in(piece);
  return {in.read<u32>(), in.rest()};
}

// An ELF file with a section and a segment for each piece. The first holds the code.
std::string elf_of(std::span<const std::string_view> names, std::span<const std::vector<u8>> pieces,
                   bool is_arm) {
  std::string strings(1, '\0');
  std::string contents;
  std::vector<Elf64_Shdr> sections(1);
  std::vector<Elf64_Phdr> segments;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const auto [address, bytes] = section_in(pieces[index]);
    if (bytes.empty()) continue;
    const u64 offset = sizeof(Elf64_Ehdr) + contents.size();
    const u32 type = names[index].starts_with(".rela") ? SHT_RELA : SHT_PROGBITS;
    sections.push_back({static_cast<u32>(strings.size()), type, 0, address, offset, bytes.size()});
    const u32 flags = index == 0 ? PF_R | PF_X : PF_R;
    segments.push_back({PT_LOAD, flags, offset, address, address, bytes.size(), bytes.size()});
    if (names[index] == ".eh_frame_hdr") segments.emplace_back(segments.back()).p_type = PT_GNU_EH_FRAME;
    strings.append(names[index]).push_back('\0');
    contents += as_text(bytes);
  }
  sections.push_back({0, SHT_STRTAB, 0, 0, sizeof(Elf64_Ehdr) + contents.size(), strings.size()});
  contents += strings;
  const u64 tables = sizeof(Elf64_Ehdr) + contents.size();
  std::string image;
  append_raw(image, Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
                               .e_type = ET_EXEC,
                               .e_machine = static_cast<u16>(is_arm ? EM_AARCH64 : EM_X86_64),
                               .e_phoff = tables,
                               .e_shoff = tables + segments.size() * sizeof(Elf64_Phdr),
                               .e_phentsize = sizeof(Elf64_Phdr),
                               .e_phnum = static_cast<u16>(segments.size()),
                               .e_shentsize = sizeof(Elf64_Shdr),
                               .e_shnum = static_cast<u16>(sections.size()),
                               .e_shstrndx = static_cast<u16>(sections.size() - 1)});
  image += contents;
  for (const Elf64_Phdr& segment : segments) append_raw(image, segment);
  for (const Elf64_Shdr& section : sections) append_raw(image, section);
  return image;
}

// Each two bytes make a word that points into the code or the stack, or is a small number.
std::vector<u64> words_of(Bytes recipe, u64 code) {
  std::vector<u64> words;
  for (ByteReader in(recipe); in.remaining() >= 2;) {
    const u16 number = in.read<u16>();
    const u64 bases[] = {code, code, kStackStart, 0};
    words.push_back(bases[number >> 14] + (number & 0x3fff));
  }
  return words;
}

// Maps the file into a process, and takes a sample at each of `places`, with `stack` as its memory.
void take_samples(const ElfFile& elf, std::span<const u64> places, std::span<const u64> stack,
                  bool with_dwarf) {
  CheckedSamples read;
  read.profile.intern_event({"cpu-clock"});
  Resolver resolver({.inline_frames = with_dwarf}, read.profile, read);
  const auto opened = std::make_shared<UniqueFd>(memory_file(elf.image()));
  for (const ElfFile::ProgramHeader& header : elf.program_headers())
    if (header.type == PT_LOAD && (header.flags & PF_X) != 0)
      resolver.on_mapping({1, 1, header.address, header.memory_size, header.offset, {"/program"}, opened});

  const Segment memory{kStackStart, {reinterpret_cast<const u8*>(stack.data()), stack.size_bytes()}};
  Capture capture{.arch = elf.arch(), .segments = {&memory, 1}};
  for (unsigned number = 0; number < Registers::kCount; ++number)
    capture.registers.set(number, number < stack.size() ? stack[number] : kStackStart + u64{number} * 8);
  capture.registers.set(abi_of(capture.arch).sp, kStackStart);
  for (const u64 place : places.first(std::min(places.size(), kMostPlaces))) {
    capture.registers.pc = place;
    capture.beyond_copy = place % 2 == 0 ? StackEnd::dump_end : StackEnd::budget;
    resolver.on_sample({.pid = 1, .tid = 1, .capture = &capture});
  }
  resolver.on_sample({.pid = 1, .tid = 1, .user_chain = places.first(std::min(places.size(), kMostPlaces))});
  resolver.finish();
  read.show(15);
}

// The pieces are the sections, then the places to sample, then the stack.
std::unique_ptr<ElfFile> sample_sections(const Input& input, std::span<const std::string_view> names,
                                         std::span<const std::vector<u8>> pieces) {
  auto elf = ElfFile::from_memory(elf_of(names, pieces, input.has(0)), "input");
  require(!!elf, "a well-formed ELF file opens");
  const u64 code = section_in(pieces[0]).address;
  take_samples(**elf, words_of(pieces[names.size()], code), words_of(pieces[names.size() + 1], code), false);
  return std::move(*elf);
}

}  // namespace

void fuzz_cfi(const Input& input) {
  constexpr std::string_view kNames[] = {".text", ".eh_frame", ".eh_frame_hdr", ".debug_frame"};
  const auto pieces = input.pieces(std::size(kNames) + 2);
  if (input.has(1)) return static_cast<void>(sample_sections(input, kNames, pieces));

  // By themselves, the tables have nothing behind them that a read past their end could land in.
  const auto section = [&](std::size_t index) {
    return CfiSection{section_in(pieces[index]).address, section_in(pieces[index]).bytes};
  };
  const std::vector<u64> stack = words_of(pieces[5], section(0).address);
  const Segment segment{kStackStart, {reinterpret_cast<const u8*>(stack.data()), stack.size() * 8}};
  const std::vector<u64> places = words_of(pieces[4], section(0).address);
  const Arch arch = input.has(0) ? Arch::aarch64 : Arch::x86_64;
  for (const CfiTable& table : {CfiTable::eh_frame(section(1), input.has(2) ? CfiSection{} : section(2)),
                                CfiTable::debug_frame(section(3).bytes)}) {
    for (const u64 place : std::span(places).first(std::min(places.size(), kMostPlaces))) {
      const std::optional<Fde> entry = table.find(place);
      require(!entry || (entry->start <= place && place < entry->end), "an entry covers its address");
      const std::optional<FrameRule> row = entry ? cfi_row(*entry, place) : std::nullopt;
      if (!row) continue;
      compile_rule(arch, *row);
      Registers registers;
      for (unsigned number = 0; number < Registers::kCount; number += input.has(3) ? 2 : 1)
        registers.set(number, kStackStart + u64{number} * 8);
      apply_rule(arch, *row, Memory({&segment, 1}), registers);
    }
  }
}

void fuzz_go(const Input& input) {
  // A linker may merge the table into another section, and the module's own has two names.
  const std::string_view names[] = {".text",         input.has(1) ? ".data.rel.ro" : ".gopclntab",
                                    ".rodata",       input.has(2) ? ".go.module" : ".noptrdata",
                                    ".go.buildinfo", ".rela.dyn"};
  const auto pieces = input.pieces(std::size(names) + 2);
  if (input.has(3)) return static_cast<void>(sample_sections(input, names, pieces));
  const auto table = go::Pclntab::parse(section_in(pieces[1]).bytes, section_in(pieces[0]).address,
                                        section_in(pieces[2]).bytes);
  for (u32 index = 0; table && index < std::min<u32>(table->function_count(), kMostPlaces); ++index) {
    const std::optional<go::Function> function = table->function(index);
    if (!function) continue;
    for (const u64 address : {function->entry, (function->entry + function->end) / 2, function->end - 1})
      require(table->lines_at(address, input.has(4)).empty() == !table->function_at(address),
              "each Go function has a name and a line");
  }
}

void fuzz_elf(const Input& input) {
  const auto elf = ElfFile::from_memory(std::string(as_text(input.data)), "input");
  if (!elf) return;
  std::vector<u64> places{(*elf)->entry()};
  for (const ElfFile::SectionHeader& header : (*elf)->section_headers())
    if ((header.flags & SHF_EXECINSTR) != 0) places.push_back(header.address + header.size / 2);
  for (const u32 type : {SHT_SYMTAB, SHT_DYNSYM}) {
    const SymbolTable symbols(**elf, type);
    for (std::size_t index = 0; index < std::min<std::size_t>(symbols.size(), 64); ++index) {
      const ElfSymbol symbol = symbols[index];
      symbols.find(symbol.name);
      if (symbol.type == STT_FUNC && symbol.address != 0) places.push_back(symbol.address + symbol.size / 2);
    }
  }
  take_samples(**elf, places, places, input.has(0));
}

}  // namespace rootward::fuzz
