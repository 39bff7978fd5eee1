// Copies samples, and what they refer to, from one profile into another.
#pragma once

#include "model/profile.h"

namespace rootward {

struct CopyOptions {
  bool inline_frames = true;

  // When a function is called again below itself, the frames in between are left out:
  // main;a;b;a;b;c becomes main;a;b;c. Each call that remains is one that was made.
  bool fold_recursion = false;

  // Gives each thread its source's host, so that those of different machines stay apart.
  bool name_hosts = false;
};

// Frames that are the same in several sources become one.
class ProfileCopier final : public SampleSink {
 public:
  ProfileCopier(Profile& target, CopyOptions options, SampleSink& next)
      : target_(target), options_(options), next_(next) {}

  // `source` may grow while its samples are copied.
  void start(const Profile& source);
  void add(const Sample& original) override;
  void add_all(std::span<const Sample> originals) override;

  // Adds the source's losses, counters, notes and properties to the target's.
  void finish();

 private:
  void copy_events();
  ThreadId copy_thread(const Sample& sample);
  StackId copy_stack(StackId stack);
  FrameId copy_frame(FrameId frame);
  FunctionId copy_function(FunctionId function);
  StringId copy_string(StringId string);
  FrameId intern_frame(u64 address, u32 offset, std::span<const SourceLine> lines);
  StackId push_folded(StackId stack, FrameId frame);
  void cut_back_to(FunctionId function, StackId& stack);

  Profile& target_;
  CopyOptions options_;
  SampleSink& next_;
  std::string key_;
  StringTable frame_keys_;  // All the numbers of each target frame, as bytes.
  std::vector<FrameId> frames_by_key_;
  std::vector<bool> called_;  // By target function: whether any stack has it yet.

  // From the source's ids to the target's.
  const Profile* source_ = nullptr;
  std::vector<EventId> events_;
  std::vector<ThreadId> threads_;
  std::vector<LabelSetId> label_sets_;
  GrowingArray<StackId> stacks_;
  std::vector<FrameId> frames_;
  std::vector<FunctionId> functions_;
  std::vector<StringId> strings_;

  std::vector<StackId> uncopied_;
  std::vector<SourceLine> lines_;
};

// Keeps each frame's real function alone. Every id stays as it is.
void drop_inline_frames(FrameTable& frames);

}  // namespace rootward
