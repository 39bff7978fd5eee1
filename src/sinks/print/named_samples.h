// Gives samples names at once, for what shows them as they come. Walking waits meanwhile.
#pragma once

#include "sinks/own_tables.h"

namespace rootward {

class NamedSamples {
 public:
  explicit NamedSamples(const RunTables& run) : run_(run), tables_(run), namer_(run.symbols) {}

  // The same sample in terms of profile().
  Sample copy(const Sample& sample) {
    const Sample own = tables_.copy(sample);
    namer_.name(tables_.take_new_frames(), tables_.profile.frames);
    return own;
  }

  const Thread& thread_of(const Sample& sample) const { return run_.profile.threads[sample.thread]; }
  const Profile& profile() const { return tables_.profile; }
  void forget_ids(std::span<const FrameId> freed) { tables_.forget_ids(freed); }

  void take_notes(std::vector<std::string>& notes) {
    for (std::string& note : namer_.symbolizer().take_notes()) notes.push_back(std::move(note));
  }

 private:
  const RunTables& run_;
  OwnTables tables_;
  FrameNamer namer_;
};

}  // namespace rootward
