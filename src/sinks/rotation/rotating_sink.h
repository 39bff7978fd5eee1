// Cuts a long run into periods, each with a file of its own that needs no other.
#pragma once

#include <functional>
#include <future>

#include "sinks/live_recording.h"
#include "sinks/rotation/period_files.h"

namespace rootward {

class RotatingSink final : public Sink {
 public:
  // Told of each finished file, in order, on a thread that holds up no other.
  using Announce = std::function<void(const std::string& path, const Profile& facts, const StackQuality&)>;

  // `duration` is that of the whole run, or 0 if it has no planned end.
  static Result<std::unique_ptr<RotatingSink>> create(const RotationOptions& options, u64 duration,
                                                      Announce announce);

  void start(const RunTables& run, u64 time) override;
  void add(const Sample& sample) override;
  void note(const std::string& text) override;
  void pause(bool has_results) override;
  u64 next_cut() const override;
  void cut(u64 time) override;
  void forget_ids(std::span<const FrameId> freed) override;
  bool has_ended() const override { return failure_ || (recording_ && recording_->has_failed()); }
  Result<> finish(u64 time, std::vector<std::string>& notes) override;

 private:
  RotatingSink(const RotationOptions& options, u64 duration, Announce announce);

  void begin_period(u64 time);
  void end_period(u64 time);
  void collect_finished(std::size_t most_left);

  const u64 length_;
  const u64 duration_;
  PeriodFiles files_;
  const Announce announce_;
  const RunTables* run_ = nullptr;
  std::shared_ptr<SharedNamer> namer_;
  u64 planned_end_ = kNever;

  std::unique_ptr<LiveRecording> recording_;  // Null after a failure.
  u64 period_start_ = 0;
  u64 period_wall_start_ = 0;
  std::deque<std::shared_future<Result<>>> finishing_;
  std::optional<Error> failure_;
};

}  // namespace rootward
