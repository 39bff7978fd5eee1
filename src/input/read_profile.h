// Opens any supported input, recognising its format by its content.
#pragma once

#include <functional>

#include "hwtrace/branch_options.h"
#include "model/profile.h"
#include "symbols/symbolizer.h"

namespace rootward {

struct ReadOptions {
  SymbolOptions symbols;
  BranchOptions branches;
  std::function<void(u64 done, u64 total)> on_progress;  // In bytes; `total` is 0 for a pipe.
};

// Fills `profile`, which must be empty, and passes each sample to `sink`.
// A damaged or cut-off input yields what it holds, and a note.
Result<> read_profile(const std::string& path, const ReadOptions& options, Profile& profile,
                      SampleSink& sink);

}  // namespace rootward
