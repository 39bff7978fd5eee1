// Writes a whole run into one recording.
#pragma once

#include "sinks/live_recording.h"

namespace rootward {

class FileSink final : public Sink {
 public:
  // "-" is standard output. An earlier file keeps its place until the run has results.
  static Result<std::unique_ptr<FileSink>> create(const std::string& path);

  void start(const RunTables& run, u64 time) override;
  void add(const Sample& sample) override { recording_->add(sample); }
  void note(const std::string& text) override { recording_->note(text); }
  void pause(bool has_results) override { recording_->pause(has_results); }
  void forget_ids(std::span<const FrameId> freed) override { recording_->forget_ids(freed); }
  bool has_ended() const override { return recording_->has_failed(); }
  Result<> finish(u64 time, std::vector<std::string>& notes) override;

  // After finish().
  u64 size() const { return recording_->file().size(); }

 private:
  std::unique_ptr<RecordingFile> file_;  // Until start().
  std::optional<LiveRecording> recording_;
};

}  // namespace rootward
