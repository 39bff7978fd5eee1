// Where to put probes in a binary so as to see every entry to some functions, and every exit.
//
// Return probes are no use for this: the kernel nests only 64 of them, and the return
// addresses that they plant make exceptions fail.
#pragma once

#include <memory>

#include "binary/binary.h"
#include "calls/probe_site.h"

namespace rootward::calls {

// Addresses are as linked, here and in Probe.
struct ProbedFunction {
  bool contains(u64 address) const;

  std::string_view symbol;
  u64 start = 0;
  u64 entry = 0;                           // The first instruction that can bear a probe.
  std::vector<std::pair<u64, u64>> parts;  // Starts and ends, with those of its cold parts.

  // As in Go: its stack may move or change threads during a call, so an exit cannot be paired with its entry.
  bool stack_may_move = false;
};

struct Probe {
  enum Exit : u8 { none, ret, jump, conditional_jump, indirect_jump };

  enum Transfer : u8 {
    stays,
    lands,     // A longjmp or an exception has just cut the stack back.
    suspends,  // The entry of a function that goes on to another fiber.
    switches,  // That function has just loaded the other fiber's stack pointer.
  };

  // For a jump, given the value of its operand. `bias` is what the process adds to addresses.
  std::optional<u64> jump_target(u64 value, u64 bias) const;

  u64 address = 0;
  std::shared_ptr<const ProbedFunction> function{};  // Null if it neither enters nor exits.
  bool enters = false;
  Transfer transfer = stays;
  Exit exit = none;
  Condition condition{};
  i32 still_to_pop =
      0;  // Bytes of the frame, where the probe stands just before an exit that cannot bear one.
  u64 target = 0;
  std::string_view target_symbol{};  // Where the target is a PLT stub.
  Operand operand{};
};

struct ProbePlan {
  std::vector<Probe> probes;             // By address.
  std::size_t functions = 0;             // That are probed.
  std::vector<std::size_t> matches;      // For each glob, how many functions it matches.
  std::optional<u64> loader_hook;        // The dynamic loader runs this whenever it has mapped libraries.
  std::vector<std::string> unprobeable;  // Matching functions whose code cannot be followed.
  std::vector<std::string> indirect;     // Matching symbols that only choose an implementation.
};

// Whether the kernel can safely probe the instruction at `address`.
bool can_probe(const ElfFile& elf, u64 address);

// A glob matches a function's name, or is its symbol. "libz*:GLOB" matches only in files of that name.
// The binary must have an x86-64 or aarch64 ELF file, and outlive the plan.
ProbePlan plan_probes(const Binary& binary, const std::vector<std::string>& globs);

}  // namespace rootward::calls
