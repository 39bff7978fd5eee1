// Writes a profile as perf.data, for perf report and perf script.
#pragma once

#include "model/profile.h"
#include "os/output_file.h"

namespace rootward::perf {

struct WriteSummary {
  u64 cut_stacks = 0;              // Samples that lost their outer frames to the 64 KiB limit on a record.
  std::vector<std::string> notes;  // Sentences for the user, about those and about how to read the file.
};

// `path` is the one that `out` was created with, or "-"; a pipe gets perf's pipe mode. The caller commits
// `out`.
Result<WriteSummary> write_perf_data(const Profile& profile, std::span<const Sample> samples, OutputFile& out,
                                     const std::string& path);

}  // namespace rootward::perf
