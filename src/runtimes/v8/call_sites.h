// Which functions are active at each call in Maglev's code.
//
// That compiler keeps no source positions. But V8 can deoptimise a frame at any call that may run JavaScript,
// so it describes the interpreter's frames that would replace it. Error.stack comes from the same tables.
#pragma once

#include "runtimes/v8/heap.h"

namespace rootward::v8 {

class CallSites {
 public:
  struct Frame {
    Tagged shared = 0;  // As it was when the tables were read.
    i64 bytecode_offset = 0;
  };

  CallSites() = default;

  // The table of safepoints follows the instructions. `data` is the code's data for deoptimisation.
  CallSites(Heap& heap, u64 instructions_end, Tagged data);

  // Outermost first. Empty if no such call returns to `offset`.
  std::vector<Frame> frames_at(const Layout& layout, u64 offset) const;

  u64 bytes() const { return sites_.size() * sizeof(Site) + translations_.size() + literals_.size(); }

 private:
  struct Site {
    u32 returns_to = 0;
    u32 diverted_to = 0;  // The return address that V8 puts on the stack once it has given the code up.
    u32 translation = 0;
  };

  std::vector<Site> sites_;
  std::string translations_;
  std::string literals_;
};

}  // namespace rootward::v8
