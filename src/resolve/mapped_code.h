// Which file, and which address in it, an address of a process stands for.
#pragma once

#include "process/address_space.h"
#include "resolve/image_store.h"

namespace rootward {

struct CodeMapping {
  // An address in the process minus the same address as linked. Nothing without an ELF file.
  std::optional<u64> bias();

  // Whether no whole ELF file lies behind it, so that it may be a copy of a part of one.
  bool may_be_copy() const;

  MappingEvent event;
  std::shared_ptr<Image> image{};  // Null for anonymous memory.
  std::optional<u64> known_bias{};

  // For code that was found to be a copy of `image`, the mapping that the kernel told of.
  std::shared_ptr<CodeMapping> copied_into{};
};

// Whether the image's ELF file looks like a segment that was copied along with the headers.
bool is_partial_copy(const Image& image);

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

  // Makes a range that was taken for a copy stand for what the kernel told of again.
  void restore(const Space::Range& range) { space_.map(range.start, range.end, range.content->copied_into); }

  CodeLocation locate(u64 address, bool is_return = false) const;

  const Space& space() const { return space_; }

 private:
  Space space_;
};

}  // namespace rootward
