// Runs a live session: its records go through the resolver, and its samples into a recording.
//
// Three threads take part. The caller's drains the kernel's rings and waits for
// nothing else. A second walks stacks. A third names frames and writes.
#pragma once

#include "capture/bpf_capture.h"
#include "capture/session.h"
#include "model/labels.h"
#include "os/guardian.h"
#include "resolve/resolver.h"
#include "runtimes/launch_environment.h"
#include "sinks/file/live_writer.h"

namespace rootward {

struct LiveOptions {
  Target target;
  std::string path;            // Of the recording; empty for none.
  bool names_at_once = false;  // For a source that shows stacks as they come. Walking then waits for names.
  bool wants_bpf = true;
  bool walks_stacks = true;  // If not, a launched command's runtimes are asked for nothing.
  SymbolOptions symbols{};
  Labels labels{};
  std::optional<Rotation> rotation{};  // With it, `path` is not used.

  // Told at once when a failure has ended the recording, but the launched command goes on.
  std::function<void(std::string_view)> warn{};

  // Called once the target is being watched.
  std::function<void(const Target&)> on_start{};
};

class LiveRun final : public SampleSink, private LossListener {
 public:
  static Result<std::unique_ptr<LiveRun>> create(const LiveOptions& options);
  ~LiveRun() override;

  // Sources are added to the session before run().
  Session& session() { return *session_; }
  ProcessSettingsMap& processes() { return processes_; }

  // While run() runs, these are for the walking thread alone: that is, for LiveRecord::deliver and the hooks.
  Profile& profile() { return profile_; }
  Resolver& resolver() { return resolver_; }
  void add(const Sample& sample) override;

  // On the walking thread: after each batch of records, and once after the last.
  std::function<void()> after_batch;
  std::function<void()> after_last_record;

  // On the walking thread. Gives the samples that are held back, which get their ids in the next period.
  std::function<std::vector<Sample*>(u64 time)> at_end_of_period;

  // If set, the recording takes the place of an earlier one only once this is true.
  std::function<bool()> has_results;

  // Gives the status to exit with.
  Result<int> run();

  const StackQuality& quality() const { return quality_; }
  bool has_unsampled_time() const { return has_unsampled_time_; }
  u64 length() const { return length_; }  // In nanoseconds, after run().
  u64 bytes_written() const { return writer_ ? writer_->size() : 0; }

 private:
  explicit LiveRun(const LiveOptions& options);
  void on_lost(u64 samples) override { profile_.lost += samples; }
  void on_counted(const std::string& counter, u64 amount) override { profile_.counters[counter] += amount; }
  void on_note(const std::string& text) override { profile_.note(text); }
  void on_unsampled(const UnsampledTime& time) override;
  void publish();
  void walk();
  void flush(bool is_last);
  void end_period(u64 time, bool is_last);
  void rotate_before(u64 time);
  void watch_for_gaps();

  LiveOptions options_;
  Profile profile_;
  ProcessSettingsMap processes_;
  std::optional<LaunchEnvironment> environment_;
  std::unique_ptr<Guardian> tidier_;  // Tidies up after the command if we are killed.
  Resolver resolver_;
  std::unique_ptr<Session> session_;
  std::unique_ptr<LiveWriter> writer_;
  std::optional<Result<>> published_;
  recording::BatchEncoder encoder_;
  StackQuality quality_;
  bool has_unsampled_time_ = false;

  u64 dropped_ = 0;
  u64 length_ = 0;
  std::vector<std::string> lasting_notes_;  // Those that hold for every period.
  u64 period_start_ = 0;
  u64 period_wall_start_ = 0;
  u64 period_end_ = ~u64{0};
  u64 planned_end_ = ~u64{0};  // Of the whole run.
};

}  // namespace rootward
