// Writes a recording while it is being made, so that a killed recorder leaves a readable file.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "sinks/file/recording_file.h"
#include "sinks/file/stopgap.h"
#include "sinks/rotation/rotation.h"

namespace rootward {

// Names frames, compresses and writes on a thread of its own: a large debug file takes seconds to
// read, and walking cannot wait for that. Nor can the file, so meanwhile a second thread writes a Stopgap.
class LiveWriter {
 public:
  // All that is left to do for a file, once the walking thread has done with its profile.
  struct Ending {
    Period period;
    recording::BatchEncoder batches;
    const Rotation* rotation = nullptr;
    std::string next_path{};  // Empty after the last.
  };

  // `frames` is that of the profile being recorded.
  LiveWriter(std::unique_ptr<RecordingFile> file, FrameTable& frames)
      : file_(std::move(file)), frames_(frames) {}
  ~LiveWriter() { finish_naming(); }

  Result<> publish() { return file_->publish(); }

  // From here until finish_naming(), only the writer's threads may touch the frames.
  void name_in_background(const SymbolOptions& symbols);

  // Without name_in_background(), the frames are complete and the batch is written at once.
  void write(std::vector<PendingFrame> pending, recording::Batch batch);

  // Completes the file, empties the frames and begins the next. Needs name_in_background().
  void end_period(Ending ending);

  // Waits for the background work, and gives the symbolizer's notes. write() may follow.
  std::vector<std::string> finish_naming();

  // Why writing has stopped, if it has.
  std::optional<Error> failure() const;

  // Of the last file, after finish_naming().
  u64 size() const { return file_->size(); }

 private:
  struct Job {
    std::vector<PendingFrame> pending{};
    recording::Batch batch{};
    std::optional<Ending> ending{};
    std::chrono::steady_clock::time_point due{};  // When it should be in the file.
  };

  void submit(Job job);
  void work();
  void complete(Job& job, const std::vector<FrameDescription>& names);
  void close_file(Ending& ending);
  void append(std::string_view bytes);
  bool check(const Result<>& result);

  void stand_in();
  const Job* first_uncovered() const;

  std::optional<FrameNamer> namer_;
  SymbolOptions symbols_;
  std::future<void> handing_over_;
  std::thread thread_;
  std::thread stopgap_thread_;

  // Taken before mutex_.
  std::mutex file_mutex_;
  std::unique_ptr<RecordingFile> file_;
  FrameTable& frames_;
  recording::FileEncoder encoder_;
  std::optional<Stopgap> stopgap_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;     // One leaves only under both mutexes.
  std::size_t covered_ = 0;  // How many of them the stopgap holds.
  bool is_closing_ = false;
  std::optional<Error> failure_;
};

}  // namespace rootward
