#include "binary/elf_file.h"

#include <elf.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>
#include <mutex>

#include "base/text.h"
#include "binary/decompress.h"
#include "binary/elf_reader.h"
#include "binary/mapped_file.h"

namespace rootward {

struct ElfFile::State {
  struct Table {
    u64 offset = 0;
    u64 entry_size = 0;
    u64 count = 0;
  };
  struct Decompressed {
    std::unique_ptr<u8[]> data;
    u64 size = 0;
  };

  Result<> parse(const ElfFile& elf);
  void parse_program_headers(const ElfFile& elf, const Table& table);
  void parse_section_headers(const ElfFile& elf, Table table, u64 names_index);

  bool is_within(u64 limit, u64 size, const SectionHeader& header);
  Decompressed decompress(const ElfFile& elf, const SectionHeader& header, Bytes stored);

  // As much of a range as the file has.
  Bytes range(u64 offset, u64 size) const {
    if (offset >= image.size()) return {};
    return image.subspan(offset, std::min(size, image.size() - offset));
  }

  std::unique_ptr<MappedFile> mapped;
  std::string owned;
  Bytes image;
  u64 start = 0;
  std::string path;
  std::string build_id;
  bool wide = false;
  bool swapped = false;
  u16 type = 0;
  u16 machine = 0;
  u64 entry = 0;
  std::vector<ProgramHeader> segments;
  std::vector<SectionHeader> sections;
  std::string section_names;

  std::mutex mutex;
  std::map<const SectionHeader*, Decompressed> decompressed;
  u64 packed_size = 0;  // Of those sections together, like unpacked_size.
  u64 unpacked_size = 0;
  std::string passed_limit;  // Written once, before the flag is set.
  std::once_flag passed_limit_once;
  std::atomic<bool> has_passed_limit = false;
};

namespace {

// A sparse file can claim any size at no cost.
u64 size_limit_of(const ElfFile::SectionHeader& header) {
  if (header.type == SHT_SYMTAB || header.type == SHT_DYNSYM) return limits::kLargestSymbolTable;
  const bool is_dwarf = header.type == SHT_PROGBITS && header.name.find("debug_") != std::string_view::npos &&
                        !header.name.ends_with("_frame");
  return is_dwarf ? limits::kLargestDwarfSection : limits::kLargestSection;
}

bool is_code_segment(const ElfFile::ProgramHeader& header) {
  return header.type == PT_LOAD && (header.flags & PF_X) != 0;
}

u64 page_size_of(const ElfFile::ProgramHeader& header) {
  return std::clamp<u64>(header.alignment, 4096, 65536);
}

}  // namespace

Result<> ElfFile::State::parse(const ElfFile& elf) {
  if (image.size() < EI_NIDENT || !as_text(image).starts_with(ELFMAG))
    return Error{path + " is not an ELF file"};
  wide = image[EI_CLASS] == ELFCLASS64;
  swapped = (image[EI_DATA] == ELFDATA2MSB) != (std::endian::native == std::endian::big);

  ElfReader reader(elf, image);
  Table programs;
  Table section_table;
  reader.skip(EI_NIDENT);
  type = reader.read<u16>();
  machine = reader.read<u16>();
  reader.skip(4);
  entry = reader.word();
  programs.offset = reader.word();
  section_table.offset = reader.word();
  reader.skip(6);
  programs.entry_size = reader.read<u16>();
  programs.count = reader.read<u16>();
  section_table.entry_size = reader.read<u16>();
  section_table.count = reader.read<u16>();
  const u16 names_index = reader.read<u16>();
  if (!reader.ok() || (!wide && image[EI_CLASS] != ELFCLASS32))
    return Error{path + " has a damaged ELF header"};

  if (programs.count > limits::kMostSegments)
    return Error{limits::passed(path, with_commas(limits::kMostSegments) + " segments")};
  parse_program_headers(elf, programs);
  parse_section_headers(elf, section_table, names_index);
  if (sections.size() > limits::kMostSections)
    return Error{limits::passed(path, with_commas(limits::kMostSections) + " sections")};
  if (segments.empty() && sections.empty()) return Error{path + " has damaged ELF headers"};
  build_id = build_id_among(elf.notes());
  return {};
}

void ElfFile::State::parse_program_headers(const ElfFile& elf, const Table& table) {
  const Bytes bytes = range(table.offset, table.entry_size * table.count);
  for (ByteReader entries(bytes); !entries.at_end();) {
    ElfReader reader(elf, entries.take(table.entry_size));
    ProgramHeader header;
    header.type = reader.read<u32>();
    if (wide) header.flags = reader.read<u32>();
    header.offset = reader.word();
    header.address = reader.word();
    reader.word();
    header.file_size = reader.word();
    header.memory_size = reader.word();
    if (!wide) header.flags = reader.read<u32>();
    header.alignment = reader.word();
    if (!reader.ok()) return;
    segments.push_back(header);
  }
}

void ElfFile::State::parse_section_headers(const ElfFile& elf, Table table, u64 names_index) {
  if (table.offset == 0) return;
  std::vector<u32> name_offsets;
  ByteReader entries(range(table.offset, ~u64{0}));
  do {
    ElfReader reader(elf, entries.take(table.entry_size));
    SectionHeader header;
    name_offsets.push_back(reader.read<u32>());
    header.type = reader.read<u32>();
    header.flags = reader.word();
    header.address = reader.word();
    header.offset = reader.word();
    header.size = reader.word();
    header.link = reader.read<u32>();
    reader.skip(4);
    reader.word();
    header.entry_size = reader.word();
    if (!reader.ok()) break;
    // Numbers too large for the file's header are in the first section's.
    if (sections.empty() && table.count == 0) table.count = header.size;
    if (sections.empty() && names_index == SHN_XINDEX) names_index = header.link;
    sections.push_back(header);
  } while (sections.size() < std::min(table.count, limits::kMostSections + 1));

  if (names_index >= sections.size()) return;
  section_names =
      as_text(range(sections[names_index].offset, std::min<u64>(sections[names_index].size, 1 << 24)));
  for (std::size_t index = 0; index < sections.size(); ++index)
    sections[index].name = string_at(as_bytes(section_names), name_offsets[index], limits::kLongestLabel);
}

bool ElfFile::State::is_within(u64 limit, u64 size, const SectionHeader& header) {
  if (size <= limit) return true;
  std::call_once(passed_limit_once, [&] {
    passed_limit = limits::passed("Section " + std::string(header.name) + " of " + path, format_size(limit)) +
                   " and is left out, so names or callers may be missing.";
    has_passed_limit = true;
  });
  return false;
}

ElfFile::State::Decompressed ElfFile::State::decompress(const ElfFile& elf, const SectionHeader& header,
                                                        Bytes stored) {
  ElfReader reader(elf, stored);
  auto format = SectionCompression::zlib;
  u64 size = 0;
  if ((header.flags & SHF_COMPRESSED) != 0) {
    if (reader.read<u32>() != ELFCOMPRESS_ZLIB) format = SectionCompression::zstd;
    reader.skip(wide ? 4 : 0);
    size = reader.word();
    reader.word();
  } else {
    reader.skip(4);
    size = ByteReader(reader.take(8), std::endian::native == std::endian::little).read<u64>();
  }
  // An image in memory has been decompressed once already, and earns nothing by its size.
  if (mapped) packed_size += stored.size();
  const u64 most = limits::most_for(packed_size, limits::kMemoryPerByte);
  if (!is_within(std::min(size_limit_of(header), most - std::min(most, unpacked_size)), size, header))
    return {};
  unpacked_size += size;
  Decompressed result{decompress_section(format, reader.rest(), size), size};
  if (mapped) mapped->release(stored);
  return result;
}

std::vector<ElfFile::Note> parse_notes(ByteReader reader, u64 alignment) {
  std::vector<ElfFile::Note> notes;
  const auto align = [&] { reader.skip(std::min<u64>(-reader.position() % alignment, reader.remaining())); };
  while (!reader.at_end()) {
    const u32 owner_size = reader.read<u32>();
    const u32 content_size = reader.read<u32>();
    ElfFile::Note note;
    note.type = reader.read<u32>();
    note.owner = string_at(reader.take(owner_size), 0);
    align();
    note.content = reader.take(content_size);
    align();
    if (reader.ok() && owner_size != 0) notes.push_back(note);
  }
  return notes;
}

std::string build_id_among(std::span<const ElfFile::Note> notes) {
  for (const ElfFile::Note& note : notes)
    if (note.type == NT_GNU_BUILD_ID && note.owner == "GNU" && note.content.size() <= 64)
      return to_hex(note.content);
  return {};
}

ElfFile::ElfFile(std::unique_ptr<State> state) : state_(std::move(state)) {}
ElfFile::~ElfFile() = default;

Result<std::unique_ptr<ElfFile>> ElfFile::open(int fd, const std::string& path, u64 start) {
  std::unique_ptr<ElfFile> elf(new ElfFile(std::make_unique<State>()));
  State& state = *elf->state_;
  RW_ASSIGN(state.mapped, MappedFile::map(fd, path));
  state.image = state.mapped->bytes().subspan(std::min<u64>(start, state.mapped->bytes().size()));
  state.start = start;
  state.path = path;
  RW_TRY(state.parse(*elf));
  return elf;
}

Result<std::unique_ptr<ElfFile>> ElfFile::from_memory(std::string image, const std::string& name) {
  std::unique_ptr<ElfFile> elf(new ElfFile(std::make_unique<State>()));
  State& state = *elf->state_;
  state.owned = std::move(image);
  state.image = as_bytes(state.owned);
  state.path = name;
  RW_TRY(state.parse(*elf));
  return elf;
}

Arch ElfFile::arch() const {
  if (!state_->wide || state_->swapped) return Arch::other;
  if (state_->machine == EM_X86_64) return Arch::x86_64;
  return state_->machine == EM_AARCH64 ? Arch::aarch64 : Arch::other;
}

const std::string& ElfFile::build_id() const { return state_->build_id; }
u64 ElfFile::entry() const { return state_->entry; }
u16 ElfFile::type() const { return state_->type; }
u16 ElfFile::machine() const { return state_->machine; }
bool ElfFile::is_64_bit() const { return state_->wide; }
bool ElfFile::is_swapped() const { return state_->swapped; }
const std::string& ElfFile::path() const { return state_->path; }
u64 ElfFile::start() const { return state_->start; }
Bytes ElfFile::image() const { return state_->image; }
std::span<const ElfFile::SectionHeader> ElfFile::section_headers() const { return state_->sections; }
std::span<const ElfFile::ProgramHeader> ElfFile::program_headers() const { return state_->segments; }
std::string ElfFile::passed_limit() const { return state_->has_passed_limit ? state_->passed_limit : ""; }
bool ElfFile::changed() const { return state_->mapped && state_->mapped->changed(); }

std::vector<ElfFile::Note> ElfFile::notes() const {
  std::vector<Note> notes;
  // Only in a damaged file do the ranges overlap.
  u64 budget = std::min<u64>(state_->image.size(), limits::kLargestNotes);
  bool any = false;
  const auto add = [&](u64 offset, u64 size, bool is_wide) {
    const Bytes bytes = state_->range(offset, std::min(size, budget));
    budget -= bytes.size();
    const std::vector<Note> more = parse_notes(ByteReader(bytes, state_->swapped), is_wide ? 8 : 4);
    notes.insert(notes.end(), more.begin(), more.end());
    any = true;
  };
  for (const SectionHeader& header : state_->sections)
    if (header.type == SHT_NOTE)
      add(header.offset, header.size, state_->wide && header.name == ".note.gnu.property");
  if (any) return notes;
  for (const ProgramHeader& header : state_->segments)
    if (header.type == PT_NOTE) add(header.offset, header.file_size, header.alignment == 8);
  return notes;
}

const ElfFile::SectionHeader* ElfFile::find_section(std::string_view name) const {
  const bool is_debug = name.starts_with(".debug_");
  for (const SectionHeader& header : state_->sections) {
    if (header.type == SHT_NOBITS || header.size == 0) continue;
    if (header.name == name) return &header;
    if (is_debug && header.name.starts_with(".z") && header.name.substr(2) == name.substr(1)) return &header;
  }
  return nullptr;
}

Bytes ElfFile::content(const SectionHeader& header) const {
  if (header.type == SHT_NOBITS) return {};
  const Bytes stored = state_->range(header.offset, header.size);
  if (!state_->is_within(size_limit_of(header), stored.size(), header)) return {};
  const bool is_gnu_style = header.name.starts_with(".zdebug_") && as_text(stored).starts_with("ZLIB");
  if ((header.flags & SHF_COMPRESSED) == 0 && !is_gnu_style) return stored;

  const std::lock_guard lock(state_->mutex);
  const auto [place, is_new] = state_->decompressed.try_emplace(&header);
  State::Decompressed& result = place->second;
  if (is_new) result = state_->decompress(*this, header, stored);
  return result.data ? Bytes{result.data.get(), result.size} : Bytes{};
}

ElfFile::Section ElfFile::section(std::string_view name) const {
  const SectionHeader* header = find_section(name);
  return header != nullptr ? Section{header->address, content(*header)} : Section{};
}

u64 ElfFile::memory_to_read(std::string_view name) const {
  const SectionHeader* header = find_section(name);
  if (header == nullptr || (header->flags & SHF_COMPRESSED) == 0) return 0;
  ElfReader reader(*this, state_->range(header->offset, header->size));
  reader.skip(state_->wide ? 8 : 4);
  // A section that passes a limit is never unpacked.
  const u64 size = reader.word();
  return size <= std::min(size_limit_of(*header), limits::most_for(header->size, limits::kMemoryPerByte))
             ? size
             : 0;
}

ElfFile::Section ElfFile::segment(u32 type) const {
  for (const ProgramHeader& header : state_->segments)
    if (header.type == type) return {header.address, state_->range(header.offset, header.file_size)};
  return {};
}

std::optional<u64> ElfFile::dynamic_value(u64 tag) const {
  const Bytes table = segment(PT_DYNAMIC).bytes;
  for (ElfReader reader(*this, table.first(std::min<u64>(table.size(), limits::kMiB))); !reader.at_end();) {
    const u64 own_tag = reader.word();
    const u64 value = reader.word();
    if (own_tag == DT_NULL || !reader.ok()) break;
    if (own_tag == tag) return value;
  }
  return std::nullopt;
}

std::string_view ElfFile::soname() const {
  const std::optional<u64> names = dynamic_value(DT_STRTAB);
  const std::optional<u64> offset = dynamic_value(DT_SONAME);
  return names && offset ? string_at(bytes_at(*names), *offset, limits::kLongestLabel) : "";
}

bool ElfFile::has_code_at(u64 file_offset) const {
  return std::ranges::any_of(state_->segments, [&](const ProgramHeader& header) {
    const u64 first_page = header.offset - header.offset % page_size_of(header);
    return is_code_segment(header) &&
           file_offset - start() - first_page < header.offset - first_page + header.file_size;
  });
}

const ElfFile::ProgramHeader* ElfFile::code_segment_at(u64 address) const {
  for (const ProgramHeader& header : state_->segments)
    if (is_code_segment(header) && address - header.address < header.file_size) return &header;
  return nullptr;
}

std::optional<u64> ElfFile::address_of_offset(u64 file_offset) const {
  file_offset -= start();
  // lld and mold pack segments without padding, so the first page of an
  // executable mapping begins with the end of the segment before it.
  const ProgramHeader* best = nullptr;
  int best_rank = 0;
  for (const ProgramHeader& header : state_->segments) {
    if (header.type != PT_LOAD) continue;
    const bool executable = is_code_segment(header);
    int rank = 0;
    if (file_offset - header.offset < header.file_size)
      rank = executable ? 3 : 1;
    else if (executable && header.offset - file_offset <= header.offset % page_size_of(header))
      rank = 2;
    if (rank > best_rank) {
      best = &header;
      best_rank = rank;
    }
  }
  if (best == nullptr) return std::nullopt;
  return best->address + (file_offset - best->offset);
}

std::optional<u64> ElfFile::offset_of_address(u64 address) const {
  const Bytes bytes = bytes_at(address);
  if (bytes.empty()) return std::nullopt;
  return start() + (bytes.data() - state_->image.data());
}

Bytes ElfFile::bytes_at(u64 address) const {
  for (const ProgramHeader& header : state_->segments) {
    if (header.type != PT_LOAD) continue;
    const Bytes bytes = state_->range(header.offset, header.file_size);
    if (address - header.address < bytes.size()) return bytes.subspan(address - header.address);
  }
  return {};
}

}  // namespace rootward
