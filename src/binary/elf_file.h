// One ELF file, read defensively.
#pragma once

#include <memory>

#include "base/file.h"
#include "model/capture.h"

namespace rootward {

// Addresses here are those of the file as linked. Safe to share between
// threads; the spans live as long as the object.
class ElfFile {
 public:
  struct Section {
    u64 address = 0;
    Bytes bytes;  // Decompressed. Empty if the section is missing or has no content.
  };

  static Result<std::unique_ptr<ElfFile>> open(int fd, const std::string& path);
  static Result<std::unique_ptr<ElfFile>> from_memory(std::string image, const std::string& name);
  ~ElfFile();

  Arch arch() const;
  const std::string& build_id() const;  // In hex; empty if it has none.
  u64 entry() const;

  Section section(std::string_view name) const;

  // The first program header of a type, such as PT_GNU_EH_FRAME.
  Section segment(u32 type) const;

  // The address at which an executable mapping's byte at `file_offset` was linked.
  std::optional<u64> address_of_offset(u64 file_offset) const;

  // The file's content from `address` to the end of its loadable segment.
  Bytes bytes_at(u64 address) const;

  // Whether the file has been overwritten in place since it was opened. What
  // was read from it since the last false answer is not to be trusted.
  bool changed() const;

 private:
  struct State;

  explicit ElfFile(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace rootward
