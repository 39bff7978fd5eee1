// Makes a sample's stack from its capture or its chains.
#pragma once

#include "resolve/task_table.h"
#include "unwind/hole_filler.h"

namespace rootward {

class StackBuilder {
 public:
  StackBuilder(StackTable& stacks, FrameIds& frames) : stacks_(stacks), frames_(frames) {}

  // Sets the sample's stack and end. `can_walk` is false if the process's mappings are not known.
  void build(const RawSample& raw, ThreadEntry& thread, bool can_walk, Sample& sample);

  // The same in two steps, for a sample with a capture. Several threads may take the first at once, each for
  // other processes, while nothing is added to the stacks.
  using Unfinished = std::vector<FrameId>;  // The frames below those that are in `sample.stack`, leaf first.
  void begin(const RawSample& raw, ThreadEntry& thread, Walk& scratch, Sample& sample, Unfinished& rest);
  void finish(const RawSample& raw, const Unfinished& rest, Sample& sample);

  // Every stack id is void.
  void forget_stacks() {
    trimmed_ = {};
    chain_steps_ = {};
  }

 private:
  bool unwind(const RawSample& raw, ThreadEntry& thread, Walk& walk, Sample& sample);
  void follow_chain(const RawSample& raw, ThreadEntry& thread, Sample& sample);
  bool fill_holes(const RawSample& raw, Process& process, Walk& walk);
  void trim(Sample& sample, u32 most_frames);

  StackTable& stacks_;
  FrameIds& frames_;
  ChainSteps chain_steps_;
  Walk walk_;
  HoleFiller filler_;  // The copies that it keeps are also what lets a LastWalk be reused.
  StackInterner trimmed_;
  std::vector<u64> mended_chain_;
};

}  // namespace rootward
