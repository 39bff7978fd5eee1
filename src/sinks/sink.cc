#include "sinks/sink.h"

namespace rootward {
namespace {

constexpr std::pair<const char*, const char*> kExplanations[] = {
    {"throttled",
     "The kernel throttled sampling, so some time is missing. Sample less often than "
     "kernel.perf_event_max_sample_rate, or raise that."},
    {"skipped_ticks",
     "The rate was lowered for the deepest stacks, to keep copying within its share of the program's time "
     "(--copy-share). Their samples weigh more, so totals are right."},
    {"shed_samples",
     "The recorder fell behind, and kept only some of the samples for a while. Those weigh more, so totals "
     "and shares are right."},
    {"returned_cpus", "A CPU came online, and was not recorded for up to a quarter of a second."},
    {"lost_mapping_records",
     "The kernel dropped records of mappings or processes. The samples that may depend on them are counted "
     "as lost."},
};

}  // namespace

void explain_counters(Profile& profile) {
  if (profile.lost > 0)
    profile.note(
        "Samples were lost because they came faster than they could be taken or read. Record at a lower rate "
        "or fewer events, or raise --buffer.");
  for (const auto& [name, explanation] : kExplanations)
    if (profile.counters.contains(name)) profile.note(explanation);
}

}  // namespace rootward
