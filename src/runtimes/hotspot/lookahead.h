// Finds a frame's caller by simulating its code from the sampled instruction on.
//
// HotSpot describes a frame only at its safepoints. Prologues, epilogues, adapters
// and hand-written stubs have no unwind tables, and differ with the version, the
// collector and the processor. But all code must come to a return or a safepoint,
// and on the way it shows what it has done to the stack. So we follow it from the
// sample's registers, take both ways at each branch, and keep track only of
// moves, pushes and pops. Whatever else an instruction writes becomes unknown.
#pragma once

#include "isa/path_follower.h"
#include "runtimes/hotspot/processor.h"

namespace rootward::hotspot {

// A path that leaves the code ends in a `jump`. One goes on after a call, and after a safepoint's poll.
enum class StopKind : u8 { poll, call, ret, jump, jump_register, jump_memory };

class Lookahead {
 public:
  using Order = PathOrder;

  // A point on a path at which the frame's layout may be known.
  struct Stop {
    StopKind kind = StopKind::jump;
    u64 address = 0;  // The poll's own, the one after the call, or the jump's target; 0 if unknown.
  };

  Lookahead(const Processor& processor, Target target) : processor_(processor), target_(target) {}

  // `serial` names the code, whose instructions are decoded once.
  void start(u32 serial, CodeRange code, const Registers& registers, const Memory& memory, Order order);

  std::optional<Stop> next();

  // The state at the last stop; at a `ret`, before it. Unknown values are 0.
  u64 operator[](unsigned number) const {
    return number < Registers::kCount ? paths_.state().values[number] : 0;
  }
  u64 read(u64 address) const;

 private:
  struct State {
    std::array<u64, Registers::kCount> values{};
    u32 last_store = 0;  // From 1.
  };
  struct Store {
    u64 address = 0;
    u64 value = 0;
    u32 previous = 0;
  };

  void execute(const Instruction& instruction, u64 address);
  const Instruction& decoded(u64 address);
  void set(unsigned number, u64 value);
  void write(u64 address, u64 value);

  const Processor& processor_;
  Target target_;
  HashMap<u64, Instruction> decoded_;
  u32 serial_ = 0;
  CodeRange code_;
  const Memory* memory_ = nullptr;
  PathFollower<State> paths_;
  std::vector<Store> stores_;
  std::string window_;  // Code that this search has read.
  u64 window_address_ = 0;
};

}  // namespace rootward::hotspot
