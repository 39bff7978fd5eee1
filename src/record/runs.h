// The runs that the commands ask for, each put together from its collectors and sinks.
#pragma once

#include "collectors/calls/call_source.h"
#include "collectors/cpu/sampling.h"
#include "collectors/trace/tracer_program.h"
#include "record/recorder.h"
#include "sinks/print/print_sink.h"
#include "sinks/rotation/rotating_sink.h"

namespace rootward {

struct RunResult {
  RunSummary summary;
  u64 file_size = 0;
  u64 hits = 0;                  // Of traced events, with a stack or without.
  bool reader_has_gone = false;  // Of standard output.
};

struct ProfileRequest {
  SamplingOptions sampling;  // Its events may name traced ones too.
  bool off_cpu = false;
  std::string path{};
  std::optional<RotationOptions> rotation{};  // With it, `path` is not used.
  RotatingSink::Announce announce{};
};

Result<RunResult> record_profile(const RunOptions& run, const ProfileRequest& request);

// `path` is empty for no recording.
Result<RunResult> record_hits(const RunOptions& run, const trace::TraceOptions& options,
                              const std::string& path, std::optional<HitFormat> printed_as);

Result<RunResult> record_calls(const RunOptions& run, const CallTraceOptions& options,
                               const std::string& path, bool prints);

}  // namespace rootward
