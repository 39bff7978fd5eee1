// The code of a traced process, as straight runs of instructions and as functions.
#pragma once

#include <functional>
#include <unordered_map>

#include "binary/plt.h"
#include "calls/branch.h"
#include "isa/instruction.h"
#include "resolve/resolver.h"
#include "unwind/unwind_table.h"

namespace rootward::branches {

// A run of instructions that ends with a branch.
struct Block {
  calls::CodePosition last;    // The branch, or the address that cannot be decoded.
  calls::CodePosition target;  // Of a direct branch.
  u64 next = 0;
  u32 instructions = 0;
  Flow flow = Flow::undecodable;
};

class TracedMachine;

class TracedCode {
 public:
  TracedCode(TracedMachine& machine, i32 pid) : machine_(machine), pid_(pid) {}

  // The reference lasts until the next call.
  const Block& block(u64 address) {
    const u32* known = block_numbers_.find(address);
    return known != nullptr ? blocks_[*known] : decode_block(address);
  }

  calls::CodePosition place(u64 address) {
    const calls::CodePosition* known = places_.find(address);
    return known != nullptr ? *known : places_[address] = find_place(address);
  }

  // Steps over at most `count` instructions, and not beyond `end`. Says how many there were.
  u32 step(u64& address, u32 count, u64 end);

  // Tells the user why there is no code at `address`.
  void note_missing(u64 address);

  // To be called after the process's mappings have changed.
  void forget();

 private:
  Resolver::Code code_at(u64 address);
  Bytes bytes_at(u64 address);
  const Block& decode_block(u64 address);
  calls::CodePosition find_place(u64 address);

  TracedMachine& machine_;
  i32 pid_;
  std::vector<Block> blocks_;
  HashMap<u64, u32> block_numbers_;
  HashMap<u64, calls::CodePosition> places_;
  HashMap<u64, bool> noted_pages_;
};

class TracedMachine {
 public:
  TracedMachine(Resolver& names, Profile& target) : resolver(names), profile(target) {}

  TracedCode& code_of(i32 pid) { return processes_.try_emplace(pid, *this, pid).first->second; }

  struct FunctionStart {
    u64 address = 0;       // As linked; 0 if unknown.
    bool is_part = false;  // `address` is that of the function that the code was split from.
  };
  FunctionStart function_start(const Binary& binary, u64 address);

  Resolver& resolver;
  Profile& profile;

  // A trace's clock lags, so code may run "before" it is mapped. Maps it early, if it can.
  std::function<bool(i32 pid, u64 address)> map_early;

 private:
  struct Tables {
    explicit Tables(const Binary& binary) : stubs(binary), unwind(binary) {}

    PltStubs stubs;
    UnwindTable unwind;
  };

  std::unordered_map<i32, TracedCode> processes_;
  std::unordered_map<const Binary*, Tables> tables_;
};

}  // namespace rootward::branches
