// The stubs through which a binary calls into other libraries. They have no symbols.
#pragma once

#include "base/hash_map.h"
#include "binary/binary.h"

namespace rootward {

// Reads the stubs' instructions, since each linker orders them differently.
// For one thread at a time. The binary must have an ELF file, and outlive this.
class PltStubs {
 public:
  explicit PltStubs(const Binary& binary);

  // The stub that holds `address`, under the name of the function that it leads to.
  std::optional<ElfSymbol> stub_at(u64 address);

 private:
  struct Stub {
    u64 start = 0;
    u64 slot = 0;  // Of the global offset table.
  };
  struct Target {
    u32 symbol = 0;
    u64 resolver = 0;  // Of an indirect function, where there is no symbol.
  };

  std::optional<Stub> x86_64_stub(u64 address) const;
  std::optional<Stub> aarch64_stub(u64 address) const;
  const Target* target_of(u64 slot);

  const Binary& binary_;
  const ElfFile& elf_;
  std::vector<ElfFile::SectionHeader> sections_;
  HashMap<u64, Target> targets_;
  std::size_t tables_read_ = 0;
};

}  // namespace rootward
