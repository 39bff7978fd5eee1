// Turns the state at the end of a path through code into a rule for one of the path's ends.
#pragma once

#include "isa/symbolic_state.h"
#include "unwind/frame_rule.h"

namespace rootward {

// Bounds the instructions that are followed for one rule.
constexpr u32 kInferenceBudget = 4000;

// The state at an instruction whose frame is not known, for rule_at_start(). After a call, the link
// register no longer holds the function's own return address.
SymbolicState state_in_unknown_frame(const Abi& abi, bool after_call);

// The rule at the path's start, given that the function now returns to `return_address`.
std::optional<Rule> rule_at_start(const Abi& abi, const SymbolicState& state, SymbolicValue return_address);

// The state at an instruction whose frame is as `rule` says, for the two functions below. Its values are
// in terms of the caller's registers, so the stack pointer's symbol stands for the CFA.
SymbolicState state_in_frame(const Abi& abi, const Rule& rule);

// Whether the frame pointer points at the saved one. The rule should then count from it, since another
// path to here may have taken more stack, with alloca.
bool has_frame_record(const Abi& abi, const SymbolicState& state);

// The rule at the path's end. `kind` says whether it counts from the stack or the frame pointer.
std::optional<Rule> rule_at_end(const Abi& abi, const SymbolicState& state, Rule::Kind kind);

}  // namespace rootward
