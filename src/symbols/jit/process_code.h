// The names of one process's compiled code, from whichever files it wrote.
#pragma once

#include "model/frame_table.h"
#include "symbols/jit/followed_log.h"
#include "symbols/jit/log_files.h"

namespace rootward::jit {

class ProcessCode {
 public:
  // `from_start`: the recording holds the whole life of the process.
  ProcessCode(const BinarySearch& search, i32 pid, bool from_start, ProcessView::Ptr view = nullptr);

  // Takes the mapping of a jitdump file.
  void add_dump(const MappingEvent& marker);

  // Moves to the time of a sample.
  void advance_to(u64 time);

  // Changes whenever find() may answer otherwise.
  u64 version() const;

  // One piece of code. Equal values stand for the same piece.
  struct Found {
    FollowedLog* log = nullptr;  // Null if no file names the address.
    u32 index = 0;
    bool is_uncertain = false;  // Other code was at the address too, and nothing tells which of them ran.
    bool operator==(const Found&) const = default;
  };
  Found find(u64 address);

  // As the compiler wrote it.
  static std::string_view name_of(const Found& found);

  // Adds the address, the line and, if it has none, the module to a frame with one function.
  void locate(const Found& found, u64 address, bool is_return, FrameDescription& frame) const;

  // Sentences for the user, new since the last call.
  std::vector<std::string> take_notes() { return std::exchange(notes_, {}); }

 private:
  void open(std::optional<FollowedLog>& log, Result<UniqueFd> file, FollowedLog::Format format);
  void look_for_map();

  LogFiles files_;
  bool live_;
  bool from_start_;
  bool gave_up_on_map_ = false;
  u64 caught_up_at_ = 0;
  std::optional<FollowedLog> map_;
  std::optional<FollowedLog> dump_;
  std::string dump_path_;
  std::vector<std::string> notes_;
};

}  // namespace rootward::jit
