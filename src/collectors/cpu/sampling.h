// Chooses how to sample, given what the user asked for and what the kernel allows.
#pragma once

#include "capture/bpf_capture.h"
#include "capture/session.h"
#include "os/raised_limit.h"

namespace rootward {

enum class CallGraph : u8 { automatic, frame_pointers, dump, lbr, ptrace };

constexpr u64 kDefaultFrequency = 999;
constexpr u32 kLargestDump = 65528;

struct SamplingOptions {
  std::vector<std::string> events;  // Empty for cpu-clock.
  std::optional<u64> frequency;
  std::optional<u64> period;
  CallGraph call_graph = CallGraph::automatic;
  u32 dump_bytes = kLargestDump;
  std::optional<u64> max_stack;
  bool raise_limit = false;
  u64 stack_budget = kDefaultStackBudget;
  u64 ring_bytes = 0;  // For all CPUs together, where it is more than the default.
  u64 copy_share = 5;  // Percent of the program's time.
};

// Why samples cannot come from the BPF program; nothing if it is worth trying.
std::optional<Error> bpf_sampling_obstacle(const KernelSettings& kernel);

// Raises the kernel's limit on chains if the options ask for that; else null. It must outlive the session.
Result<std::unique_ptr<RaisedLimit>> raise_limit_for(const SamplingOptions& options);

// Adds a sampler to `session`, and its events and what the user should know to `profile`.
Result<> add_sampler(const SamplingOptions& options, Session& session, SharedMaps& maps, Profile& profile);

}  // namespace rootward
