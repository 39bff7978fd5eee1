// perf's --itrace option: what to make of a hardware trace.
#pragma once

#include "base/bytes.h"
#include "base/result.h"

namespace rootward::calls {

struct Itrace {
  enum PeriodUnit : u8 { instructions, ticks, nanoseconds };

  bool calls = false;    // b, c or r.
  bool samples = false;  // i.
  u64 period = 100'000;
  PeriodUnit unit = nanoseconds;
  u64 skipped_samples = 0;     // s.
  u64 chain_depth = 0;         // g: of the periodic samples. 0 for no chains.
  u64 added_chain_depth = 0;   // G: of the file's own samples.
  bool ignores_times = false;  // Z.
};

// The empty text asks for calls.
Result<Itrace> parse_itrace(std::string_view text);

}  // namespace rootward::calls
