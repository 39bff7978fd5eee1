// Parses single lines of `perf script` text.
//
// A sample is a header and either one address on the same line or a line for each frame:
//
//   COMM PID/TID [CPU] MISC DATE SECONDS: PERIOD EVENT: FIELDS
//   <tab> ADDRESS SYMBOL+0xOFFSET (MODULE)
//     FILE:LINE
//
// Every field may be missing, and comms, symbols and paths may hold nearly anything. Where
// words do not decide, the widths that perf pads its numbers to do.
#pragma once

#include "model/profile.h"

namespace rootward::text {

// The kernel's limit on a thread's name.
constexpr std::size_t kLongestComm = 16;

// Our exports declare their events in comments: this, then "KIND UNIT NAME".
constexpr std::string_view kEventComment = "# rootward event: ";

struct ScriptHeader {
  // How surely the line is a header: almost any line could be a bare comm.
  enum Rank : u8 { bare, with_event, with_time };

  Rank rank = bare;
  std::string_view comm;
  i32 pid = -1;
  i32 tid = -1;

  // The comm and the number after it, if that may be the comm's last word ("Worker 1") and no thread id.
  std::string_view comm_with_number;
  bool number_lacks_padding =
      false;  // perf pads thread ids to five columns, and has padded other fields here.

  u32 cpu = kNoCpu;
  u64 time = 0;
  std::optional<u64> period;
  std::string_view event;
  std::string_view tail;  // All that follows, with its leading blanks.
};

struct ScriptFrame {
  u64 address = 0;
  u32 offset = 0;
  std::string_view symbol;  // Empty if the field is not shown, like `module`.
  std::string_view module;
  bool inlined = false;
};

struct ScriptSource {
  std::string_view file;
  u32 line = 0;
  bool inlined = false;
};

ScriptHeader parse_script_header(std::string_view line);
std::optional<ScriptFrame> parse_script_frame(std::string_view line);
std::optional<ScriptSource> parse_script_source(std::string_view line);

// The part of a header's tail that is the sample's only frame; empty if there is none.
std::string_view frame_in_tail(std::string_view tail);

// Whether the line holds only what perf prints after a chain: registers, branches or an instruction.
bool is_script_trailer(std::string_view line);

// Whether a header's tail ends in those.
bool has_script_trailer(std::string_view tail);

}  // namespace rootward::text
