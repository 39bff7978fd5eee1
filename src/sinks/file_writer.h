// Names frames, compresses and appends to a recording, on a thread of its own.
//
// A large debug file takes seconds to read, and a killed recorder must leave a file that opens up to its
// last second. So while names are late, the waiting batches are written provisionally, with names from symbol
// tables alone. That end is cut off again once the real one is as long.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "formats/recording/encoder.h"
#include "resolve/frame_namer.h"
#include "sinks/recording_file.h"

namespace rootward {

// The files of one run share it, so that each debug file is read once.
struct SharedNamer {
  explicit SharedNamer(const SymbolOptions& options) : symbols(options), namer(options) {}

  const SymbolOptions symbols;
  std::mutex mutex;
  FrameNamer namer;
};

class FileWriter {
 public:
  struct Job {
    std::vector<PendingFrame> new_frames;
    recording::Batch batch;
    bool publishes = false;  // The file is to take its place first.
  };

  FileWriter(std::unique_ptr<RecordingFile> file, std::shared_ptr<SharedNamer> namer);
  ~FileWriter();

  // Waits only if the disk has stalled for minutes, so that samples are then shed and counted.
  void submit(Job job);

  // Waits for the jobs. Only write_last() may follow.
  void wait();
  void write_last(const recording::Batch& batch) { append(encoder_.encode(frames_, batch)); }

  // Whether a write has failed, so that nothing more is written.
  bool has_failed() const { return has_failed_; }

  // These are for after wait().
  Result<> result() const;
  const RecordingFile& file() const { return *file_; }

 private:
  struct ProvisionalEnd;

  void work();
  const Job* job_at(std::size_t index, bool waits);
  std::vector<FrameDescription> name(const Job& job);
  void write_provisionally();
  void write(const Job& job, const std::vector<FrameDescription>& names);
  void append(std::string_view bytes);

  const std::unique_ptr<RecordingFile> file_;
  const std::shared_ptr<SharedNamer> namer_;
  FrameTable frames_;
  recording::FileEncoder encoder_;
  std::unique_ptr<ProvisionalEnd> provisional_;
  std::optional<Error> failure_;
  std::atomic<bool> has_failed_ = false;

  std::mutex mutex_;  // Guards the next two.
  std::deque<Job> jobs_;
  bool is_closing_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace rootward
