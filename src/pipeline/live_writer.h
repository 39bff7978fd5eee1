// Writes a recording while it is being made, so that a killed recorder leaves a readable file.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "formats/recording/encoder.h"
#include "pipeline/frame_namer.h"

namespace rootward {

// Names frames, compresses and writes on a thread of its own: a large debug
// file takes seconds to read, and walking cannot wait for that.
class LiveWriter {
 public:
  // "-" is standard output. Nothing that exists is touched before publish().
  static Result<std::unique_ptr<LiveWriter>> create(const std::string& path);
  ~LiveWriter();

  // Puts the file in its place, keeping an existing one as PATH.old.
  Result<> publish();

  // From here until finish_naming(), only the writer's thread may touch `frames`.
  void name_in_background(const SymbolOptions& symbols, FrameTable& frames);

  // Without name_in_background(), `frames` is complete and the batch is written at once.
  void write(const FrameTable& frames, std::vector<PendingFrame> pending, recording::Batch batch);

  // Waits for the background work, and gives the symbolizer's notes. write() may follow.
  std::vector<std::string> finish_naming();

  // Why writing has stopped, if it has.
  std::optional<Error> failure() const;
  u64 size() const { return size_; }

 private:
  struct Job {
    std::vector<PendingFrame> pending;
    recording::Batch batch;
  };

  LiveWriter() = default;
  void work(FrameTable& frames);
  void append(std::string_view bytes);

  std::string path_;
  std::string temporary_path_;
  UniqueFd file_;
  recording::FileEncoder encoder_;
  u64 size_ = 0;
  std::optional<FrameNamer> namer_;
  std::thread thread_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  bool is_closing_ = false;
  int failure_ = 0;
};

}  // namespace rootward
