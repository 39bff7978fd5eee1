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

#include "base/flat_map.h"
#include "runtimes/hotspot/code_cache.h"

namespace rootward::hotspot {

// An instruction, as far as the stack is concerned.
struct Instruction {
  static constexpr u8 kNoRegister = 0xff;

  enum Kind : u8 {
    other,
    add,    // to = from + number, where no register counts as 0
    align,  // to &= number
    load,   // to = [from + number]
    store,  // [to + number] = from
    push,
    pop,
    leave,
    poll,  // Of a safepoint.
    call,
    ret,
    branch,  // To number.
    jump,    // To number.
    jump_register,
    jump_memory,
    trap,  // Also what cannot be read or decoded.
  };

  Kind kind = trap;
  u8 length = 0;
  u8 to = kNoRegister;  // DWARF numbers.
  u8 from = kNoRegister;
  u16 overwritten = 0;  // The registers that `other` writes.
  u64 number = 0;
};

Instruction decode_instruction(std::string_view bytes, u64 address);

// Whether `bytes` end with a call of a form that HotSpot emits.
bool ends_with_call(std::string_view bytes);

class Lookahead {
 public:
  // A place that may show the frame. A path goes on after a poll or a call.
  struct Stop {
    Instruction::Kind kind = Instruction::trap;  // A path that leaves the code ends in a `jump`.
    u64 address = 0;  // The poll's own, the one after the call, or the jump's target; 0 if unknown.
  };

  enum class Order : u8 { nearest_first, depth_first };

  explicit Lookahead(Target target) : target_(target) {}

  // `serial` names the code, whose instructions are decoded once.
  void start(u32 serial, CodeRange code, const Registers& registers, const Memory& memory, Order order);

  std::optional<Stop> next();

  // The state at the last stop; at a `ret`, before it. Unknown values are 0.
  u64 operator[](unsigned number) const { return number < path_.values.size() ? path_.values[number] : 0; }
  u64 read(u64 address) const;

 private:
  struct Path {
    u64 pc = 0;
    std::array<u64, 16> values{};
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
  void write(u64 address, u64 value);

  Target target_;
  FlatMap<Decoded> decoded_;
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
