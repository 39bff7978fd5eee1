// The unwind rules of one binary.
#pragma once

#include <memory>
#include <mutex>

#include "base/hash_map.h"
#include "binary/binary.h"
#include "unwind/cfi_table.h"
#include "unwind/processor.h"
#include "unwind/startup_code.h"

namespace rootward {

// A code address together with how it was reached, as one hash key.
constexpr u64 code_key(u64 address, bool is_return) { return address ^ (is_return ? 0 : u64{1} << 63); }

// Addresses are those of the file as linked. It is immutable and safe to share between threads, so it
// compiles a rule each time that it is asked. A RuleCache remembers the answers.
class UnwindTable {
 public:
  // `binary.elf()` must not be null.
  explicit UnwindTable(const Binary& binary);

  const ElfFile& elf() const { return elf_; }

  Rule rule(u64 address, bool is_return) const;

  // The whole row, with every register; nothing if the tables have none.
  std::optional<FrameRule> frame_rule(u64 address, bool is_return) const;

  // The start of the function that holds the instruction at `address`; 0 if unknown.
  u64 function_start(u64 address) const;

  // Whether `address` is a return address that was planted, such as a signal
  // handler's. It stands for the code at that address, not for a call before it.
  bool is_never_called(u64 address) const;

  // False only if `address` cannot be a return address.
  bool may_be_return_address(u64 address) const;

 private:
  class View;

  // .debug_frame may lie in a debug file, which is looked for only when .eh_frame lacks an address.
  struct DebugFrame {
    std::once_flag loaded;
    std::optional<CfiTable> table;
  };

  std::optional<Fde> find_fde(u64 address) const;
  std::optional<FrameRule> row_in(const std::optional<Fde>& fde, u64 address, bool is_return) const;
  bool is_startup_code(u64 address) const { return address - elf_.entry() < startup_length_; }
  bool is_in_entry(const std::optional<Fde>& fde, u64 instruction) const;
  bool follows_entry(const std::optional<Fde>& fde, u64 instruction) const;
  bool is_context_start(u64 address) const;

  const Binary& binary_;
  const ElfFile& elf_;
  const Arch arch_;
  const Processor* const processor_;  // Null if it is one that we do not know.
  const CfiTable eh_frame_;
  const std::size_t
      startup_length_;  // If the entry begins in a C library's way, as the dynamic loader's does.
  const StartupCode startup_;
  std::unique_ptr<DebugFrame> debug_frame_ = std::make_unique<DebugFrame>();
};

// One thread's memory of one table's rules.
class RuleCache {
 public:
  // The rule is no_binary once the file has been overwritten.
  Rule rule(const UnwindTable& table, u64 address, bool is_return);

  // Null if the tables have no row. The result lives as long as the cache.
  const FrameRule* frame_rule(const UnwindTable& table, u64 address, bool is_return);

 private:
  bool has_changed(const ElfFile& elf);

  HashMap<u64, Rule> rules_;
  HashMap<u64, std::shared_ptr<const FrameRule>> rows_;
  u64 last_asked_ = 0;
  bool has_changed_ = false;
};

}  // namespace rootward
