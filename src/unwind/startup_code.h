// The code that a program begins with, whichever toolchain made it. Nothing has called it, but few toolchains
// say so in their tables.
#pragma once

#include "binary/elf_file.h"
#include "unwind/cfi_table.h"

namespace rootward {

// Addresses are those of the file as linked.
class StartupCode {
 public:
  // It is empty for a library, whose entry often means nothing.
  StartupCode(const ElfFile& elf, const CfiTable& frames);

  // Whether the function at `start` is the entry, or one that the entry reaches by jumps alone.
  bool has_function(u64 start) const;

  // Whether the instruction around `address` lies on a path from the entry that enters no call.
  bool has_instruction(u64 address) const;

  // The same, on a path that has passed no call either. Behind a call, another function may begin.
  bool surely_has_instruction(u64 address) const;

 private:
  struct Reached {
    u64 address = 0;
    u8 length = 0;
    bool is_behind_call = false;
  };

  const Reached* instruction_around(u64 address) const;

  std::vector<u64> starts_;
  std::vector<Reached> instructions_;
};

// Whether the file is meant to be run, not loaded.
bool is_program(const ElfFile& elf);

}  // namespace rootward
