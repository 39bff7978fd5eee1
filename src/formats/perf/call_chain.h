// Splitting the kernel's call chain at its context markers.
#pragma once

#include <optional>

#include "formats/perf/records.h"

namespace rootward::perf {

constexpr u64 kUserDeferredMarker = static_cast<u64>(-640);

struct CallChain {
  // Whether the walk stopped because it had `limit` frames, the event's sample_max_stack.
  bool filled(u64 limit) const { return limit != 0 && frames >= limit; }

  // Leaf first, without markers.
  std::span<const u64> kernel;
  std::span<const u64> user;

  std::size_t frames = 0;              // Those that counted against the kernel's limit, garbage included.
  bool corrupt = false;                // It has a marker that no kernel writes; both halves are empty.
  bool in_guest = false;               // The addresses are a virtual machine's, and mean nothing on the host.
  std::optional<u64> deferred_cookie;  // The user half follows in a record of its own.
};

// `cpu_mode`, the sample's, says whose the addresses before the first marker are.
CallChain split_chain(std::span<const u64> chain, unsigned cpu_mode);

}  // namespace rootward::perf
