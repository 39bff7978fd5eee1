// Chooses what rebuilds stacks from a perf.data file's branch records and hardware traces.
#pragma once

#include "formats/perf/observer.h"
#include "hwtrace/branch_options.h"
#include "resolve/resolver.h"

namespace rootward {

// Null if the file has none. Called once, when the events and features are known.
std::unique_ptr<perf::Observer> make_branch_observer(const perf::FileInfo& file, const BranchOptions& options,
                                                     Resolver& resolver, Profile& profile, SampleSink& sink);

}  // namespace rootward
