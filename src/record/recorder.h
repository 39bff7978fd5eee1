// One live run: a target, its collectors and its sinks.
//
// The caller's thread drains the kernel's rings and waits for nothing else. A second thread walks stacks and
// passes the samples to the sinks, which name frames and write on threads of their own.
#pragma once

#include "collectors/collector.h"
#include "model/labels.h"
#include "sinks/sink.h"

namespace rootward {

struct RunOptions {
  Target target;
  SymbolOptions symbols{};
  Labels labels{};

  // Told at once when a sink has failed, but the run or the launched command goes on.
  std::function<void(std::string_view)> warn{};

  // Called once the target is being watched.
  std::function<void(const Target&)> on_start{};
};

struct RunSummary {
  Profile facts;  // Its events, properties, losses, counters and notes.
  StackQuality quality;
  int exit_status = 0;  // The launched command's, or 0.
};

// Records until the target ends, the time is up, a signal comes or every sink has ended. No other thread may
// be running.
Result<RunSummary> record(const RunOptions& options, std::span<Collector* const> collectors,
                          std::span<Sink* const> sinks);

}  // namespace rootward
