// Writing a recording in two halves, so that a live recorder can name frames
// on another thread than the one that walks stacks.
#pragma once

#include "model/profile.h"

namespace rootward::recording {

// What a profile has gained since the last batch, all but names.
struct Batch {
  std::string stacks;  // With the events, threads and sets of labels.
  std::string samples;
  std::string facts;
  std::string sizes;  // Of the tables of events, threads, stacks and labels, before this batch.
};

// Reads everything in a profile except its frames.
class BatchEncoder {
 public:
  void add(const Sample& sample);
  std::size_t pending_bytes() const { return samples_.size(); }

  // `is_last` marks the recording as complete.
  Batch take(const Profile& profile, bool is_last);

 private:
  std::string samples_;
  Sample previous_;
  u32 events_done_ = 0;
  u32 threads_done_ = 0;
  u32 stacks_done_ = 1;
  u32 label_sets_done_ = 0;
};

// Reads only a profile's frames.
class FileEncoder {
 public:
  // The bytes that follow the file's header, or the batch before.
  std::string encode(const FrameTable& frames, const Batch& batch);

 private:
  void append_names(std::string& out, const FrameTable& frames);

  u64 sequence_ = 0;
  u32 strings_done_ = 1;
  u32 modules_done_ = 1;
  u32 functions_done_ = 0;
  u32 frames_done_ = 0;
  std::string last_facts_;
};

}  // namespace rootward::recording
