// An ELF file as a loader has laid it out in a process's memory.
#pragma once

#include "binary/elf_file.h"
#include "process/target_memory.h"

namespace rootward {

class LoadedElf {
 public:
  // Nothing unless the headers of a program or library lie at `address`.
  static std::optional<LoadedElf> at(TargetMemory& memory, u64 address);

  u64 address() const { return address_; }

  // An address in the process minus the same address as linked.
  u64 bias() const { return bias_; }

  bool has_code_at(u64 address) const { return headers_->code_segment_at(address - bias_) != nullptr; }

  // Whether `file` has the same headers and build id.
  bool resembles(const ElfFile& file) const;

  // A file made of the segments that are never written, and the dynamic table. It has unwind tables, exported
  // symbols and a build id, but no sections. Null if the memory cannot be read.
  std::unique_ptr<ElfFile> rebuild(TargetMemory& memory) const;

 private:
  std::unique_ptr<ElfFile> headers_;
  u64 address_ = 0;
  u64 bias_ = 0;
};

}  // namespace rootward
