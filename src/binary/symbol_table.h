// One ELF symbol table, searched by name or by address.
#pragma once

#include <mutex>

#include "binary/elf_file.h"

namespace rootward {

// Whether `left` is the name that a programmer would sooner use for a function that has both.
bool is_better_alias(const ElfSymbol& left, const ElfSymbol& right);

// Safe to share between threads. The file must outlive it.
class SymbolTable {
 public:
  // `type` is SHT_SYMTAB or SHT_DYNSYM. The table is empty if the file has none such.
  SymbolTable(const ElfFile& elf, u32 type);

  std::size_t size() const { return entries_.size() / entry_size_; }
  ElfSymbol operator[](std::size_t index) const;

  // What can be told of a symbol without reading its whole name, which is slow.
  struct Traits {
    u8 type = 0;
    bool is_static = false;  // Local, and not one with hidden visibility that the linker made so.
    bool is_mangled = false;
  };
  Traits traits(std::size_t index) const;

  std::optional<ElfSymbol> find(std::string_view name) const;
  std::optional<ElfSymbol> function_at(u64 address) const;

  // The function symbols with the address and size of `symbol`.
  std::vector<ElfSymbol> symbols_sharing(const ElfSymbol& symbol) const;

  // Whether `text` is part of any name. This is much quicker than reading the symbols.
  bool mentions(std::string_view text) const;

 private:
  struct CodeSymbol {
    u64 address = 0;
    u32 index = 0;
    u32 reach = 0;  // How far past `address` this symbol or any before it extends.
  };

  // The entry without its name, and the name's offset.
  std::pair<ElfSymbol, u32> decode(std::size_t index) const;
  void find_without_sections();
  bool may_have(std::string_view name) const;
  bool is_code(const ElfSymbol& symbol, u32 name) const;
  bool in_same_section(const ElfSymbol& symbol, u64 address) const;
  void sort_by_address() const;

  const ElfFile& elf_;
  Bytes entries_;
  Bytes names_;
  Bytes hashes_;  // .gnu.hash
  std::size_t entry_size_;
  bool wide_;
  bool swapped_;
  bool has_thumb_bit_;
  bool is_dynamic_;
  mutable std::once_flag sorted_;
  mutable std::vector<CodeSymbol> by_address_;
};

}  // namespace rootward
