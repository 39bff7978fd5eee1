// Makes a sample's stack from its capture or its chains.
#pragma once

#include "resolve/task_table.h"
#include "unwind/hole_filler.h"

namespace rootward {

class StackBuilder {
 public:
  StackBuilder(StackTable& stacks, FrameIds& frames) : stacks_(stacks), frames_(frames) {}

  // Gives the id for a runtime's labels. It is called only where stacks are added too.
  std::function<LabelSetId(const Labels&)> intern_labels = [](const Labels& /*labels*/) { return 0; };

  // Sets the sample's stack, end and labels. `can_walk` is false if the process's mappings are not known.
  void build(const RawSample& raw, ThreadEntry& thread, bool can_walk, Sample& sample);

  // The same in two steps, for a sample with a capture. Several threads may take the first at once, each for
  // other processes, while nothing is added to the stacks.
  struct Unfinished {
    std::vector<FrameId> frames;  // Below those that are in `sample.stack`, leaf first.
    Labels labels;
  };
  void begin(const RawSample& raw, ThreadEntry& thread, Walk& scratch, Sample& sample, Unfinished& rest);
  void finish(const RawSample& raw, const Unfinished& rest, Sample& sample);

  // The same for a parked task, which also gets the label "parked" with its kind.
  void build_parked(const ParkedTask& task, Process& process, u32 max_frames, Sample& sample);

  // Every id of a stack or of labels is void.
  void forget_stacks() {
    trimmed_ = {};
    chain_steps_ = {};
    parked_ = {};
    last_parked_.reset();
  }

 private:
  bool unwind(const RawSample& raw, ThreadEntry& thread, Walk& walk, Sample& sample);
  void follow_chain(const RawSample& raw, ThreadEntry& thread, Sample& sample);
  bool fill_holes(const RawSample& raw, Process& process, Walk& walk);
  void trim(Sample& sample, u32 most_frames);

  // Tasks come in long runs with the same labels.
  struct ParkedLabels {
    std::string kind;
    Labels own;
    LabelSetId id = 0;
  };

  StackTable& stacks_;
  FrameIds& frames_;
  ChainSteps chain_steps_;
  Walk walk_;
  HoleFiller filler_;  // The copies that it keeps are also what lets a LastWalk be reused.
  StackInterner trimmed_;
  StackInterner parked_;
  std::optional<ParkedLabels> last_parked_;
  std::vector<u64> mended_chain_;
};

}  // namespace rootward
