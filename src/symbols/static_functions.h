// Tells functions of one name apart by the symbol table alone, for code that has no DWARF.
#pragma once

#include "base/growing_array.h"
#include "base/hash_map.h"
#include "binary/binary.h"

namespace rootward {

// Whether other source files may have another function under this symbol. C++ and Rust
// mangle a name so that they cannot, unless the function is static or in an anonymous namespace.
bool may_be_static(std::string_view symbol);

// A symbol table lists each source file's local symbols after an STT_FILE entry with the file's name.
class StaticFunctions {
 public:
  struct Origin {
    std::string_view file;  // Empty for a global function, and where the table does not say.
    u32 ordinal = 0;        // From 1 among the namesakes that `file` does not tell apart; else 0.
  };

  // The binary must outlive this.
  explicit StaticFunctions(const Binary& binary);

  // A fragment or a clone, such as "f.cold", has the origin of its function.
  Origin origin_of(const ElfSymbol& symbol) const;

 private:
  struct Entry {
    std::string_view name;
    std::string_view file;
    u64 address = 0;
    u32 unit = 0;       // Counts the STT_FILE entries before it. Several may have one name.
    u32 previous = 0;   // The namesake before it, or 0.
    u32 stem_size = 0;  // Of the name without its clone suffixes.
    bool is_local = false;
    bool is_part = false;
  };

  void list(const Binary& binary);
  bool add(const ElfSymbol& symbol, std::string_view file, u32 unit, bool is_local);
  u32 owner_of(u32 part, std::span<const u32> namesakes) const;

  GrowingArray<Entry> entries_ = GrowingArray<Entry>(1);
  HashMap<std::string_view, u32> last_named_;
  u64 name_bytes_ = 0;
};

}  // namespace rootward
