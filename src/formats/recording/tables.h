// Reads the content of a recording's chunks into a profile.
#pragma once

#include "base/byte_reader.h"
#include "formats/expansion.h"
#include "formats/function_files.h"
#include "formats/recording/id_table.h"

namespace rootward::recording {

// What refers to a definition that was lost gets a placeholder called "[damaged]", and a
// stack that leads into a lost node is marked as truncated.
class Tables {
 public:
  Tables(u32 version, Profile& profile, SampleSink& sink, Expansion& expansion);

  // Each fails `in` if the content makes no sense.
  void read_definitions(ByteReader& in);
  void skip_to_sizes(ByteReader& in);
  void read_samples(ByteReader& in, bool lacks_definitions);
  bool read_facts(ByteReader& in);  // Gives whether the recording is complete.

  // Version 1 has labels only among its facts. Puts those on the samples that are read from now on.
  void take_labels_from_facts();

  bool has_cut_labels() const { return has_cut_labels_; }
  u64 damaged_samples() const { return damaged_samples_; }

 private:
  template <class ReadEntry>
  void read_entries(ByteReader& in, ReadEntry read_entry);
  void read_names(ByteReader& in);
  void read_functions(ByteReader& in);
  void read_frames(ByteReader& in);
  void read_stacks(ByteReader& in);
  void read_label_sets(ByteReader& in);
  SourceLine read_line(ByteReader& in, u64 function_start);
  StringId string(u64 id);
  StringId read_string(ByteReader& in);
  Function lost_function();
  FrameId lost_frame();
  void translate_ids(Sample& sample, u64 event, u64 thread, u64 labels);

  u32 version_;
  Profile& profile_;
  SampleSink& sink_;
  Expansion& expansion_;
  IdTable<StringId> strings_;
  IdTable<ModuleId> modules_;
  IdTable<Function> functions_;
  std::vector<std::optional<FunctionId>> function_ids_;  // By index in functions_, once a line has used it.
  IdTable<FrameId> frames_;
  IdTable<EventId> events_;
  IdTable<ThreadId> threads_;
  IdTable<bool> stacks_;  // Whether a node has lost its root. Its index is its id in the profile.
  IdTable<LabelSetId> label_sets_;
  LabelSetId labels_of_run_ = 0;
  FunctionFiles function_files_;
  std::optional<FrameId> lost_frame_;
  std::optional<EventId> lost_event_;
  u64 damaged_samples_ = 0;
  bool has_cut_labels_ = false;
};

}  // namespace rootward::recording
