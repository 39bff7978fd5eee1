// Finds a frame's caller by running its code forward, on paper.
//
// HotSpot describes a frame only at its safepoints. Prologues, epilogues, adapters
// and hand-written stubs have no unwind tables, and differ with the version, the
// collector and the processor. But all code must come to a return or a safepoint,
// and on the way it shows what it has done to the stack. So we follow it from the
// sample's registers, take both ways at each branch, and keep track only of
// moves, pushes and pops. Whatever else an instruction writes becomes unknown.
#pragma once

#include <deque>

#include "base/hash_map.h"
#include "runtimes/hotspot/processor.h"

namespace rootward::hotspot {

class Lookahead {
 public:
  // A place that may show the frame. A path goes on after a poll or a call.
  struct Stop {
    Instruction::Kind kind = Instruction::trap;  // A path that leaves the code ends in a `jump`.
    u64 address = 0;  // The poll's own, the one after the call, or the jump's target; 0 if unknown.
  };

  enum class Order : u8 { nearest_first, depth_first };

  Lookahead(const Processor& processor, Target target) : processor_(processor), target_(target) {}

  // `serial` names the code, whose instructions are decoded once.
  void start(u32 serial, CodeRange code, const Registers& registers, const Memory& memory, Order order);

  std::optional<Stop> next();

  // The state at the last stop; at a `ret`, before it. Unknown values are 0.
  u64 operator[](unsigned number) const { return number < path_.values.size() ? path_.values[number] : 0; }
  u64 read(u64 address) const;

 private:
  struct Path {
    u64 pc = 0;
    std::array<u64, Registers::kCount> values{};
    u32 last_store = 0;  // From 1.
  };
  struct Store {
    u64 address = 0;
    u64 value = 0;
    u32 previous = 0;
  };
  struct Decoded {
    Instruction instruction;
    u64 visited_in = 0;
  };

  std::optional<Stop> follow_path();
  void execute(const Instruction& instruction);
  Decoded& decoded(u64 address);
  void set(u8 number, u64 value);
  void forget(u32 registers);
  void write(u64 address, u64 value);

  const Processor& processor_;
  Target target_;
  HashMap<u64, Decoded> decoded_;
  u64 search_ = 0;
  u32 serial_ = 0;
  u32 budget_ = 0;
  CodeRange code_;
  Order order_ = Order::depth_first;
  const Memory* memory_ = nullptr;
  Path path_;
  std::deque<Path> waiting_;
  std::vector<Store> stores_;
  std::string window_;  // Code that this search has read.
  u64 window_address_ = 0;
};

}  // namespace rootward::hotspot
