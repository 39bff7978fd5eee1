// A map or jitdump file, read as it grows.
#pragma once

#include "os/file.h"
#include "symbols/jit/log_formats.h"

namespace rootward::jit {

class FollowedLog {
 public:
  enum class Format : u8 { perf_map, jitdump };

  FollowedLog(UniqueFd file, Format format) : file_(std::move(file)), format_(format) {}

  // Reads what has been added to the file of a running process. A map has no
  // timestamps, so its new lines are dated by this call and the one before.
  void catch_up();

  // Reads the file of a process that was recorded earlier, and closes it. A
  // map's lines hold from `time`.
  void read_finished(u64 time);

  // If the file has passed a limit since the last call, how: "its size passes the limit of 4 GiB".
  // Its names are then no longer used.
  std::string take_passed_limit() { return std::exchange(passed_limit_, {}); }

  CodeLog codes;

 private:
  void read_to(u64 size, u64 time);
  void abandon(std::string_view what, u64 limit);

  UniqueFd file_;
  Format format_;
  JitdumpParser dump_parser_;
  u64 position_ = 0;
  std::string unparsed_;
  std::string passed_limit_;
  u64 caught_up_at_ = 0;
};

}  // namespace rootward::jit
