// The unwind rules of one binary, compiled when first asked for.
#pragma once

#include <memory>

#include "base/hash_map.h"
#include "binary/binary.h"
#include "unwind/cfi_table.h"
#include "unwind/processor.h"

namespace rootward {

// A code address together with how it was reached, as one hash key.
constexpr u64 code_key(u64 address, bool is_return) { return address ^ (is_return ? 0 : u64{1} << 63); }

// Addresses are those of the file as linked.
class UnwindTable {
 public:
  // `binary.elf()` must not be null.
  explicit UnwindTable(const Binary& binary);

  Rule rule(u64 address, bool is_return);

  // The whole row, with every register; null if the tables have none.
  const FrameRule* frame_rule(u64 address, bool is_return);

  // The start of the function that holds the instruction at `address`; 0 if unknown.
  u64 function_start(u64 address);

  // Whether `address` is a return address that was planted, such as a signal
  // handler's. It stands for the code at that address, not for a call before it.
  bool is_never_called(u64 address);

  // False only if `address` cannot be a return address.
  bool may_be_return_address(u64 address);

 private:
  class View;

  std::optional<Fde> find_fde(u64 address);
  std::optional<FrameRule> find_row(u64 address, bool is_return);
  Rule compile(u64 address, bool is_return);
  bool has_changed();
  bool is_startup_code(u64 address);
  bool is_context_start(u64 address) const;

  const Binary& binary_;
  const ElfFile& elf_;
  const Arch arch_;
  const Processor* const processor_;  // Null if it is one that we do not know.
  CfiTable eh_frame_;
  std::optional<CfiTable> debug_frame_;
  std::optional<Fde> last_fde_;
  std::optional<std::size_t> startup_length_;
  u64 last_asked_ = 0;
  bool has_changed_ = false;
  HashMap<u64, Rule> rules_;
  HashMap<u64, std::shared_ptr<const FrameRule>> rows_;
};

}  // namespace rootward
