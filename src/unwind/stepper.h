// The hook through which a managed runtime takes over the walk, frame by frame.
#pragma once

#include <vector>

#include "model/stack_table.h"
#include "unwind/memory.h"

namespace rootward {

// Where the walk stands. The pc and the stack pointer are always known, and
// the frame pointer nearly always. The others are known only if `exact`.
struct Cursor {
  Registers registers;
  bool exact = true;  // The pc is that of an interrupted instruction, not a return address.

  // The stack pointer is only a lower bound, and the frame pointer is to tell where the frame is. That is
  // all that a frame record of aarch64 gives, since it may lie anywhere in its frame.
  bool sp_is_vague = false;
};

struct Step {
  enum Kind : u8 {
    moved,   // The frames were appended, and the cursor stands at their caller.
    native,  // The walker is to append the native frame and step by its own rules.
    ended,   // The frames were appended, and the walk is over.
  };

  Kind kind = native;
  StackEnd end = StackEnd::root;  // If ended.
};

class Stepper {
 public:
  virtual ~Stepper() = default;

  // Whether step() is to be called for frames at `address`. The answer is
  // cached until the mappings change or Host::forget_claims() is called.
  virtual bool claims(u64 address) = 0;

  // Starts each walk; one sample may be walked more than once. The capture lasts only for
  // the call, and the bytes that it points to until the walk ends.
  virtual void begin(const Capture& /*capture*/, u64 /*time*/, i32 /*tid*/) {}

  // Appends to `frames`, which is leaf first. It may step over many frames at once.
  virtual Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) = 0;
};

}  // namespace rootward
