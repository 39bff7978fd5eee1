// Which file, and which address in it, an address of a process stands for.
#pragma once

#include "process/address_space.h"
#include "resolve/image_store.h"

namespace rootward {

struct CodeMapping {
  // An address in the process minus the same address as linked. Nothing without an ELF file.
  std::optional<u64> bias();

  MappingEvent event;
  std::shared_ptr<Image> image{};  // Null for anonymous memory.
  std::optional<u64> known_bias{};
};

struct CodeLocation {
  bool is_jit_code() const;

  CodeMapping* mapping = nullptr;      // Null if nothing is mapped there.
  const UnwindTable* table = nullptr;  // Null without an ELF file.
  u64 linked = 0;                      // Without an ELF file, the offset in the file.
};

// A copy shares the mappings, as a forked child does.
class MappedCode {
 public:
  using Space = AddressSpace<std::shared_ptr<CodeMapping>>;

  // Returns whether any address now stands for something else than before.
  bool map(std::shared_ptr<CodeMapping> mapping);

  CodeLocation locate(u64 address, bool is_return = false) const;

  const Space& space() const { return space_; }

 private:
  Space space_;
};

}  // namespace rootward
