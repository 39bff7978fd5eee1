// One recording while it is being made, from the samples of a run or of one period of it.
#pragma once

#include "model/stack_quality.h"
#include "sinks/file_writer.h"
#include "sinks/own_tables.h"

namespace rootward {

class LiveRecording {
 public:
  // It begins at `time`. What the run has lost and counted until now is none of its business.
  LiveRecording(std::unique_ptr<RecordingFile> file, const RunTables& run, u64 time,
                std::shared_ptr<SharedNamer> namer);

  // These are for the walking thread, as in Sink.
  void add(const Sample& sample);
  void note(const std::string& text) { tables_.profile.note(text); }
  void pause(bool has_results);
  void forget_ids(std::span<const FrameId> freed) { tables_.forget_ids(freed); }
  bool has_failed() const { return writer_.has_failed(); }

  // No sample follows. From here on it needs nothing of the run, and may go to another thread.
  void close();

  // Waits for the names, and completes the file. Adds the notes about them to `notes` too.
  Result<> finish(std::vector<std::string>& notes);

  // Without frames.
  const Profile& profile() const { return tables_.profile; }
  const StackQuality& quality() const { return quality_; }
  const RecordingFile& file() const { return writer_.file(); }

 private:
  void flush(bool publishes);

  const RunTables& run_;
  const std::shared_ptr<SharedNamer> namer_;
  OwnTables tables_;
  const u64 lost_before_;
  const std::map<std::string, u64> counted_before_;
  StackQuality quality_;
  recording::BatchEncoder batches_;
  FileWriter writer_;
  bool is_published_ = false;
  u64 next_flush_ = 0;
};

}  // namespace rootward
