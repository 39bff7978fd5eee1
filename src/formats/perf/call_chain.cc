#include "formats/perf/call_chain.h"

#include <algorithm>

namespace rootward::perf {
namespace {

bool is_marker(u64 word) { return word >= static_cast<u64>(PERF_CONTEXT_MAX); }

// Removes and returns the addresses up to the next marker.
std::span<const u64> take_addresses(std::span<const u64>& chain) {
  const std::size_t count = std::find_if(chain.begin(), chain.end(), is_marker) - chain.begin();
  return std::exchange(chain, chain.subspan(count)).first(count);
}

u64 marker_of_mode(unsigned cpu_mode) {
  switch (cpu_mode) {
    case PERF_RECORD_MISC_KERNEL: return PERF_CONTEXT_KERNEL;
    case PERF_RECORD_MISC_HYPERVISOR: return PERF_CONTEXT_HV;
    case PERF_RECORD_MISC_GUEST_KERNEL: return PERF_CONTEXT_GUEST_KERNEL;
    case PERF_RECORD_MISC_GUEST_USER: return PERF_CONTEXT_GUEST_USER;
    default: return PERF_CONTEXT_USER;
  }
}

}  // namespace

CallChain split_chain(std::span<const u64> chain, unsigned cpu_mode) {
  CallChain split;
  while (!chain.empty()) {
    u64 marker = marker_of_mode(cpu_mode);
    if (is_marker(chain.front())) {
      marker = chain.front();
      chain = chain.subspan(1);
    }
    if (marker == kUserDeferredMarker) {
      if (!chain.empty()) split.deferred_cookie = chain.front();
      break;
    }
    const std::span<const u64> addresses = take_addresses(chain);
    split.frames += addresses.size();
    switch (marker) {
      case PERF_CONTEXT_GUEST:
      case PERF_CONTEXT_GUEST_KERNEL: split.in_guest = true; [[fallthrough]];
      case PERF_CONTEXT_HV:
      case PERF_CONTEXT_KERNEL:
        if (split.kernel.empty()) split.kernel = addresses;
        break;
      case PERF_CONTEXT_GUEST_USER: split.in_guest = true; [[fallthrough]];
      case PERF_CONTEXT_USER:
        if (addresses.empty()) break;
        // The user half comes last, and its walker copies whatever it finds:
        // from here on, what looks like a marker is garbage from the stack.
        split.user = addresses;
        split.frames += chain.size();
        return split;
      default: return {.corrupt = true};
    }
  }
  return split;
}

}  // namespace rootward::perf
