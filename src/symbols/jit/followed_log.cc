#include "symbols/jit/followed_log.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "base/limits.h"
#include "base/text.h"
#include "os/clock.h"

namespace rootward::jit {
namespace {

// When a file was last written, by the monotonic clock.
u64 written_at(const struct stat& status, u64 now) {
  const auto wall_now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  const u64 written = static_cast<u64>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec;
  return now - std::min(now, wall_now - std::min<u64>(wall_now, written));
}

}  // namespace

void FollowedLog::read_to(u64 size, u64 time) {
  constexpr u64 kChunk = 1 << 18;
  if (size > limits::kLargestJitLog) abandon("its size", limits::kLargestJitLog);
  while (position_ < size && !codes.is_abandoned() && !dump_parser_.is_damaged()) {
    const std::size_t kept = unparsed_.size();
    unparsed_.resize(kept + std::min(kChunk, size - position_));
    const ssize_t got = ::pread(file_.get(), unparsed_.data() + kept, unparsed_.size() - kept, position_);
    unparsed_.resize(kept + std::max<ssize_t>(got, 0));
    if (got <= 0) return;
    position_ += got;
    unparsed_.erase(0, format_ == Format::perf_map ? parse_perf_map(unparsed_, time, codes)
                                                   : dump_parser_.parse(as_bytes(unparsed_), codes));
    if (format_ == Format::perf_map && unparsed_.size() > limits::kLongestLine)
      abandon("a line", limits::kLongestLine);
    if (codes.memory() > limits::kMostJitMemory && !limits::is_input_trusted())
      abandon("the memory that it needs", limits::kMostJitMemory);
  }
}

void FollowedLog::abandon(std::string_view what, u64 limit) {
  if (!codes.is_abandoned()) passed_limit_ = limits::passed(what, format_size(limit));
  codes.abandon();
  std::string().swap(unparsed_);
}

void FollowedLog::catch_up() {
  const u64 now = monotonic_now();
  struct stat status;
  if (::fstat(file_.get(), &status) != 0) return;
  // The JVM writes its map anew each time that it is asked.
  if (static_cast<u64>(status.st_size) < position_) {
    position_ = 0;
    unparsed_.clear();
    dump_parser_ = {};
  }

  // New code runs at once, while the code that it replaces has been idle for a
  // while. So a line is best dated early, except the last, whose time is known.
  const std::size_t known = codes.size();
  read_to(status.st_size, caught_up_at_);
  if (format_ == Format::perf_map && codes.size() > known)
    codes[codes.size() - 1].time = written_at(status, now);
  caught_up_at_ = now;
}

void FollowedLog::read_finished(u64 time) {
  struct stat status;
  if (::fstat(file_.get(), &status) == 0) read_to(status.st_size, time);
  if (format_ == Format::perf_map) parse_perf_map(unparsed_ + "\n", time, codes);
  unparsed_ = {};
  file_.reset();
}

}  // namespace rootward::jit
