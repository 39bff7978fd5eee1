// How a walk ended, and so whether its stack is whole.
#pragma once

#include <optional>

#include "base/bytes.h"

namespace rootward {

// Recordings store these numbers: add new values at the end.
enum class StackEnd : u8 {
  root,         // Whole.
  kernel_only,  // There is no user side.
  unverified,   // From a format that does not say whether its stacks are whole.
  // The rest are the reasons for a truncated stack.
  no_rule,
  no_binary,
  unreadable,
  bad_address,
  no_progress,
  budget,
  dump_end,
  max_stack,
  chain_end,
  no_call_graph,
  unsupported,
  runtime,
  call_unseen,
  trace_gap,
  source,
  corrupt,
  exception,
  unread_runtime,
  // Not a reason: the entry stands for time in which no stack could be taken.
  not_sampled,
  // A reason that a later release added.
  unknown,
  not_copied,
  skid,
};

constexpr std::size_t kStackEndCount = static_cast<std::size_t>(StackEnd::skid) + 1;

// The end that a file stores as `number`.
constexpr StackEnd stack_end_numbered(u64 number) {
  return number < kStackEndCount ? static_cast<StackEnd>(number) : StackEnd::unknown;
}

constexpr bool is_truncated(StackEnd end) {
  return end > StackEnd::unverified && end != StackEnd::not_sampled;
}

struct StackEndText {
  std::string_view name;  // As in "[truncated: NAME]" and in JSON.
  std::string_view cause;
  std::string_view remedy;
};

const StackEndText& describe(StackEnd end);
std::optional<StackEnd> stack_end_named(std::string_view name);

// "[truncated: NAME]", the root under which a truncated stack is shown.
std::string truncation_marker(StackEnd end);

// "[not sampled: REASON]", the only frame of an entry that ends in `not_sampled`, and its REASON.
std::string not_sampled_frame(std::string_view reason);
std::optional<std::string_view> not_sampled_reason(std::string_view frame_name);

}  // namespace rootward
