// Fetches files by build id from the servers that DEBUGINFOD_URLS names.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/bytes.h"

namespace rootward {

// libdebuginfod brings in curl and TLS, so it is loaded only for a download.
// Safe to share between threads.
class Debuginfod {
 public:
  enum class Kind : u8 { executable, debuginfo };

  // If `hurried`, callers wait only briefly, and the download goes on in the
  // background to fill the cache for the next run.
  explicit Debuginfod(bool hurried);
  ~Debuginfod();

  struct Answer {
    std::string path;     // Empty if there is no file.
    std::string trouble;  // Why not, unless the servers simply lack it.
  };
  Answer fetch(Kind kind, const std::string& build_id);

 private:
  struct Request {
    Kind kind = Kind::debuginfo;
    std::string build_id;
    Answer answer{};
  };

  void serve();

  bool enabled_ = false;
  bool hurried_;
  std::string cache_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> requests_;
  std::size_t answered_ = 0;
  std::chrono::steady_clock::duration patience_ =
      std::chrono::milliseconds(250);  // For all requests together.
  std::atomic<bool> stopping_ = false;
  std::thread worker_;
};

}  // namespace rootward
