// Turns the call chains that the kernel walked for one thread into stacks.
#pragma once

#include "resolve/process.h"

namespace rootward {

// Remembers which stack a return address leads to from which other, for all the threads of one StackTable.
// A step's place depends only on the addresses above it, so the places of a whole chain can be fetched
// side by side. In the StackTable, each lookup has to wait for the one before.
struct ChainSteps {
  struct Step {
    u64 address = 0;
    u64 generation = 0;
    StackId from = kEmptyStack;
    StackId to = kEmptyStack;
    bool adds_mark = false;
  };

  std::vector<Step> steps;  // Empty until a thread proves busy.
};

// A chain shares most of its outer addresses with the one before, and those
// are neither looked up nor interned again.
class ChainInterner {
 public:
  struct Interned {
    StackId stack = kEmptyStack;
    bool reaches_root = false;
    bool has_unread_frames = false;
  };

  // `chain` is leaf first, and not empty.
  Interned intern(Process& process, StackTable& stacks, ChainSteps& known, std::span<const u64> chain);

 private:
  struct Recent {
    u64 address = 0;
    u32 generation = 0;
    FrameId frame = 0;
  };

  // The stack down to some frame of the chain.
  struct Prefix {
    StackId stack = kEmptyStack;
    bool has_unread_frames = false;
  };

  static Prefix extend(Process& process, StackTable& stacks, Prefix outer, FrameId frame);
  FrameId caller_frame(Process& process, u64 address);
  Prefix extend_by_known_steps(Process& process, StackTable& stacks, ChainSteps& known, std::size_t level);

  u64 generation_ = 0;
  std::vector<u64> addresses_;  // The return addresses of the last chain, outermost first.
  std::vector<Prefix> prefixes_;
  std::vector<u64> path_hashes_;  // Of the addresses down to each. They only choose a place in ChainSteps.
  u64 lookups_ = 0;
  std::vector<Recent> recent_;  // By a hash of the address. Empty until the thread proves busy.
};

}  // namespace rootward
