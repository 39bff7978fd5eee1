// The kernel's symbols, as /proc/kallsyms lists them.
#pragma once

#include "binary/mapped_file.h"

namespace rootward {

// One flat image, sorted by address, that can be saved and mapped again.
class Kallsyms {
 public:
  struct Symbol {
    std::string_view name;
    std::string_view module;  // "ext4" or "bpf"; empty for the kernel itself.
    u64 address = 0;
    u32 ordinal =
        0;  // From 1, by address, among the module's functions of this name; 0 if it is the only one.
  };

  // Damaged lines are skipped. Empty if the addresses are hidden.
  static Kallsyms parse(std::string_view text);

  // Nothing unless the file is a whole image.
  static std::optional<Kallsyms> from_image(std::unique_ptr<MappedFile> file);
  Bytes image() const { return file_ ? file_->bytes() : as_bytes(owned_); }

  bool empty() const { return count_ == 0; }

  // The list gives no sizes, so a function reaches the next symbol.
  std::optional<Symbol> function_at(u64 address) const;

  // Any symbol of the kernel itself, such as "_text".
  std::optional<u64> address_of(std::string_view name) const;

 private:
  struct Entry;

  Entry entry(std::size_t index) const;
  std::string_view string(u32 offset) const;

  std::string owned_;
  std::unique_ptr<MappedFile> file_;
  std::size_t count_ = 0;
};

}  // namespace rootward
