// One ELF file, read defensively.
#pragma once

#include <memory>
#include <vector>

#include "model/capture.h"
#include "os/file.h"

namespace rootward {

struct ElfSymbol {
  std::string_view name;  // Mangled, without a version.
  u64 address = 0;
  u64 size = 0;
  u8 type = 0;      // STT_FUNC and so on.
  u8 binding = 0;   // STB_GLOBAL and so on.
  u16 section = 0;  // SHN_UNDEF if the file only refers to it.
};

// Addresses here are those of the file as linked. Safe to share between
// threads; the spans live as long as the object.
class ElfFile {
 public:
  struct Section {
    u64 address = 0;
    Bytes bytes;  // Decompressed. Empty if the section is missing or has no content.
  };

  struct SectionHeader {
    std::string_view name;
    u32 type = 0;
    u32 link = 0;
    u64 flags = 0;
    u64 address = 0;
    u64 offset = 0;
    u64 size = 0;
    u64 entry_size = 0;
  };

  struct ProgramHeader {
    bool operator==(const ProgramHeader&) const = default;

    u32 type = 0;
    u32 flags = 0;
    u64 offset = 0;
    u64 address = 0;
    u64 file_size = 0;
    u64 memory_size = 0;
    u64 alignment = 0;
  };

  struct Note {
    std::string_view owner;  // "GNU", "stapsdt", "Go".
    u32 type = 0;
    Bytes content;
  };

  // The descriptor is not kept. The ELF file begins at `start`, which is not 0 for a member of an archive.
  static Result<std::unique_ptr<ElfFile>> open(int fd, const std::string& path, u64 start = 0);
  static Result<std::unique_ptr<ElfFile>> from_memory(std::string image, const std::string& name);
  ~ElfFile();

  Arch arch() const;
  const std::string& build_id() const;  // In hex; empty if it has none.
  u64 entry() const;
  u16 type() const;     // ET_EXEC, ET_DYN and so on.
  u16 machine() const;  // EM_X86_64 and so on.
  bool is_64_bit() const;
  bool is_swapped() const;  // Its byte order is not the host's.
  const std::string& path() const;

  // As given to open(). The offsets in the headers count from there, and those of mappings from 0.
  u64 start() const;

  // The whole file. Its first 16 bytes may differ from those on disk.
  Bytes image() const;

  std::span<const SectionHeader> section_headers() const;
  std::span<const ProgramHeader> program_headers() const;
  std::vector<Note> notes() const;

  // Null if the section is missing or has no content. It decompresses nothing.
  const SectionHeader* find_section(std::string_view name) const;
  Bytes content(const SectionHeader& header) const;

  Section section(std::string_view name) const;

  // The bytes that section() allocates to decompress it.
  u64 memory_to_read(std::string_view name) const;

  // The first program header of a type, such as PT_GNU_EH_FRAME.
  Section segment(u32 type) const;

  // The first entry of the dynamic table with a tag, such as DT_SYMTAB.
  std::optional<u64> dynamic_value(u64 tag) const;
  std::string_view soname() const;  // Empty if it has none.

  // Whether a mapping that begins at `file_offset` begins with one of the executable segments, or within it.
  bool has_code_at(u64 file_offset) const;

  // The executable segment that holds `address`, or null.
  const ProgramHeader* code_segment_at(u64 address) const;

  // The address at which an executable mapping's byte at `file_offset` was linked.
  std::optional<u64> address_of_offset(u64 file_offset) const;

  // Where in the file an address lies, as a uprobe wants it.
  std::optional<u64> offset_of_address(u64 address) const;

  // The file's content from `address` to the end of its loadable segment.
  Bytes bytes_at(u64 address) const;

  // A sentence for the user about the first section that was taken as empty
  // because it passes a limit. Empty if there is none so far.
  std::string passed_limit() const;

  // Whether the file has been overwritten in place since it was opened. What
  // was read from it since the last false answer is not to be trusted.
  bool changed() const;

 private:
  struct State;

  explicit ElfFile(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace rootward
