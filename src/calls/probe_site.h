// What planning probes needs to know about one instruction, of any processor.
#pragma once

#include "isa/instruction.h"
#include "model/capture.h"

namespace rootward::calls {

// What a probe is to compute from the registers: base + (index << scale) + displacement, or the word there.
struct Operand {
  // General registers are numbered as instructions encode them.
  static constexpr u8 kProbeAddress = 32;
  static constexpr u8 kFlags = 33;
  static constexpr u8 kNone = 34;

  u8 base = kNone;
  u8 index = kNone;
  u8 scale = 0;
  bool is_memory = false;
  i32 displacement = 0;
};

// When a conditional jump is taken, given the value of its operand.
struct Condition {
  bool holds(u64 value) const { return test(code, value); }

  bool (*test)(u32 code, u64 value) = nullptr;  // Null if no one operand tells.
  u32 code = 0;
};

struct ProbeSite {
  u8 length = 0;
  Flow flow = Flow::none;
  bool ends_path = false;
  bool can_bear_probe = false;
  bool bars_probes_after = false;  // It starts a sequence that a trap would make fail for ever.
  bool has_optional_prefix = false;
  bool loads_stack_pointer = false;  // With another frame's.
  u64 target = 0;                    // Of a direct call or jump.
  Condition condition{};
  std::optional<Operand> operand{};  // Of a conditional or indirect jump.

  // An address that it takes, or reads `literal_size` bytes at, relative to its own. Only for a
  // processor on which data would pass for instructions.
  std::optional<u64> literal{};
  u8 literal_size = 0;
};

// Nothing if `code`, which is at `address`, starts with no instruction.
std::optional<ProbeSite> x86_64_probe_site(Bytes code, u64 address);
std::optional<ProbeSite> aarch64_probe_site(Bytes code, u64 address);

}  // namespace rootward::calls
