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

  // Every stack id is void.
  void forget_stacks() {
    trimmed_ = {};
    chain_steps_ = {};
  }

 private:
  void add_user_side(const RawSample& raw, ThreadEntry& thread, Sample& sample);
  void unwind(const RawSample& raw, ThreadEntry& thread, Sample& sample);
  void follow_chain(const RawSample& raw, ThreadEntry& thread, Sample& sample);
  bool fill_holes(const RawSample& raw, Process& process);
  void trim(Sample& sample, u32 most_frames);

  StackTable& stacks_;
  FrameIds& frames_;
  ChainSteps chain_steps_;
  Walk walk_;
  HoleFiller filler_;
  StackInterner trimmed_;
  std::vector<u64> mended_chain_;
};

}  // namespace rootward
