// Builds stacks from the frame lines of `perf script` text. Each distinct line is parsed once.
#pragma once

#include <array>

#include "formats/function_files.h"
#include "formats/text/script_line.h"
#include "formats/text/text_index.h"
#include "os/line_reader.h"

namespace rootward::text {

class ScriptStacks {
 public:
  ScriptStacks(const InputStream& input, Profile& profile)
      : profile_(profile), expansion_(&input, &profile) {}

  // Lines come leaf first. Each gives false, and changes nothing, if the line is of another kind.
  bool add_frame(std::string_view line);
  bool add_source(std::string_view line);

  // Takes frames from `lines` for as long as they follow each other as they did the last time.
  void add_expected_frames(LineReader& lines);

  bool empty() const { return chain_.empty(); }

  // Whether `line` lacks the module that the frames so far have had.
  bool is_cut_short(std::string_view line) const;

  // Sets the sample's stack and end, and starts a new chain.
  void finish(Sample& sample);

 private:
  static constexpr u32 kNone = ~u32{0};

  struct Line {
    std::string_view text;
    u64 address = 0;
    u32 next = kNone;       // The line that followed it last time, and most likely will again.
    FrameId frame = kNone;  // When it is a frame by itself.
    bool is_frame = false;
    bool inlined = false;
  };

  struct Entry {
    u32 frame_line = kNone;
    u32 source_line = kNone;
    FrameId frame = kNone;  // If that is known, and no line but a source's can be a part of it.
    bool inlined = false;
  };

  void add_line(u32 id);
  FrameId frame_for(std::span<const Entry> innermost_first);
  FrameId& known_frame(std::span<const Entry> innermost_first);
  u32 number_of(std::string_view line);
  FrameDescription describe(std::span<const Entry> innermost_first) const;

  Profile& profile_;
  Expansion expansion_;
  FunctionFiles function_files_{profile_.frames};
  TextIndex frame_texts_{expansion_};
  TextIndex source_texts_{expansion_};
  GrowingArray<Line> lines_;
  bool has_modules_ = false;
  std::vector<Entry> chain_;

  // The runs of lines that make one frame, interned like stacks.
  StackTable runs_;
  std::vector<FrameId> frame_of_run_;

  // By frame: what it says of a stack that ends there, and whether it is only a marker.
  std::vector<std::pair<StackEnd, bool>> ends_;
  std::vector<FrameId> frames_;
  std::array<StackInterner, 16> interners_;  // By thread, since threads take turns in the text.
};

}  // namespace rootward::text
