// Reads the content of a recording's chunks into a profile.
#pragma once

#include "base/byte_reader.h"
#include "formats/expansion.h"
#include "formats/recording/id_table.h"

namespace rootward::recording {

// What refers to a definition that was lost gets a placeholder called "[damaged]", and a
// stack that leads into a lost node is marked as truncated.
class Tables {
 public:
  Tables(Profile& profile, SampleSink& sink, Expansion& expansion);

  // Each fails `in` if the content makes no sense.
  void read_definitions(ByteReader& in);
  void skip_to_sizes(ByteReader& in);
  void read_samples(ByteReader& in, bool lacks_definitions);
  bool read_facts(ByteReader& in);  // Gives whether the recording is complete.

  u64 damaged_samples() const { return damaged_samples_; }

 private:
  template <class ReadEntry>
  void read_entries(ByteReader& in, ReadEntry read_entry);
  void read_names(ByteReader& in);
  void read_frames(ByteReader& in);
  void read_stacks(ByteReader& in);
  StringId string(u64 id);
  StringId read_string(ByteReader& in);
  FunctionId lost_function();
  FrameId lost_frame();
  void add_sample(Sample sample, u64 event, u64 thread);

  Profile& profile_;
  SampleSink& sink_;
  Expansion& expansion_;
  IdTable<StringId> strings_;
  IdTable<ModuleId> modules_;
  IdTable<FunctionId> functions_;
  IdTable<FrameId> frames_;
  IdTable<EventId> events_;
  IdTable<ThreadId> threads_;
  IdTable<bool> stacks_;  // Whether a node has lost its root. Its index is its id in the profile.
  std::optional<FrameId> lost_frame_;
  std::optional<EventId> lost_event_;
  u64 damaged_samples_ = 0;
};

}  // namespace rootward::recording
