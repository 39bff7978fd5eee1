// Reads perf.data, as written by perf, simpleperf or hiperf.
#pragma once

#include "input/read_profile.h"
#include "os/input_stream.h"

namespace rootward {

// `start` is the input's first 8 bytes or more.
bool is_perf_data(Bytes start);

// Both fill `profile`, which must be empty, and pass each sample to `sink` in
// time order. A damaged or cut-off input yields what it holds, and a note.
Result<> read_perf_data(InputStream& input, const ReadOptions& options, Profile& profile, SampleSink& sink);

// `path` is the directory that `perf record --threads` or `--kcore` makes.
Result<> read_perf_directory(const std::string& path, const ReadOptions& options, Profile& profile,
                             SampleSink& sink);

}  // namespace rootward
