// What the unwinder must know about a processor's code, beyond what the tables say.
#pragma once

#include "unwind/frame_rule.h"

namespace rootward {

// One binary's code. Addresses are those of the file as linked.
class CodeView {
 public:
  virtual ~CodeView() = default;

  virtual Bytes bytes_at(u64 address) = 0;

  // The rule from the tables, if they cover `address`.
  virtual std::optional<Rule> table_rule(u64 address) = 0;

  // The start of the function around `address`, if a symbol tells.
  virtual std::optional<u64> symbol_start(u64 /*address*/) { return std::nullopt; }

  // The table of stubs that bind lazily.
  virtual Segment plt() { return {}; }
};

// Where `code` is given, it runs from the address in question onwards.
struct Processor {
  // The sigreturn system call, to which a signal handler returns.
  bool (*is_signal_trampoline)(Bytes code);

  // The kernel's signal frame, if `address` is in such a trampoline and its tables, if any, are not to be
  // used.
  std::optional<FrameRule> (*signal_row)(CodeView& code, u64 address, bool is_return, bool has_tables);

  // glibc's trampoline, to which the function given to makecontext returns.
  bool (*is_context_start)(Bytes code);

  // `code` is at an ELF file's entry. The length of its start-up code, or 0 if
  // it is no start-up code: many libraries have an entry that means nothing.
  std::size_t (*startup_code_length)(Bytes code);

  // Whether `code`, eight bytes, ends with a call instruction.
  bool (*ends_with_call)(Bytes code);

  // `row` is what the tables say for `address`, in the function that begins at `start`.
  Rule (*rule_with_tables)(CodeView& code, u64 start, u64 address, bool is_return, const FrameRule& row);

  Rule (*rule_without_tables)(CodeView& code, u64 address, bool is_return);

  // Changes `row` where it is known to be wrong. May be null.
  void (*mend_row)(CodeView& code, u64 start, u64 address, FrameRule& row) = nullptr;
};

extern const Processor kX86_64Processor;
extern const Processor kAarch64Processor;

}  // namespace rootward
