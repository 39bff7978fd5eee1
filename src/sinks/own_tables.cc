#include "sinks/own_tables.h"

#include "model/labels.h"

namespace rootward {

OwnTables::OwnTables(const RunTables& run) : run_(run) {
  profile.events = run.profile.events;
  profile.properties = run.profile.properties;
  add_labels(labels_of(run.profile), profile);
}

Sample OwnTables::copy(const Sample& sample) {
  const Profile& source = run_.profile;
  if (profile.events.size() < source.events.size()) profile.events = source.events;
  Sample own = sample;
  own.stack = copy_stack(sample.stack);
  if (sample.thread >= threads_.size()) threads_.resize(source.threads.size());
  if (const Thread& thread = source.threads[sample.thread]; threads_[sample.thread] == 0)
    threads_[sample.thread] = profile.threads.intern(thread.pid, thread.tid, thread.comm) + 1;
  own.thread = threads_[sample.thread] - 1;
  if (sample.labels == 0) return own;
  const auto [labels, is_new] = labels_.insert(sample.labels);
  if (is_new) {
    *labels = label_limit_.intern(source.labels[sample.labels], profile.labels);
    if (const char* note = label_limit_.note()) profile.note(note);
  }
  own.labels = *labels;
  return own;
}

StackId OwnTables::copy_stack(StackId stack) {
  const StackTable& source = run_.profile.stacks;
  if (stack >= stacks_.size()) stacks_.resize(source.size());
  for (; stack != kEmptyStack && stacks_[stack] == kEmptyStack; stack = source.parent(stack))
    uncopied_.push_back(stack);
  StackId own = stacks_[stack];
  for (; !uncopied_.empty(); uncopied_.pop_back()) {
    const FrameId frame = source.frame(uncopied_.back());
    if (frame >= frames_.size()) frames_.resize(run_.frames.size());
    if (frames_[frame] == 0) {
      frames_[frame] = ++frame_count_;
      new_frames_.push_back(run_.frames[frame]);
    }
    own = stacks_[uncopied_.back()] = profile.stacks.intern(own, frames_[frame] - 1);
  }
  return own;
}

void OwnTables::forget_ids(std::span<const FrameId> freed) {
  for (const FrameId frame : freed)
    if (frame < frames_.size()) frames_[frame] = 0;
  threads_ = {};
  stacks_ = {};
  labels_.clear();
}

}  // namespace rootward
