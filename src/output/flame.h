// Flame graphs: an interactive page, or a static picture.
#pragma once

#include "os/output_file.h"
#include "output/flame/input.h"

namespace rootward {

enum class FlameFormat : u8 { html, svg };

struct FlameOptions {
  FlameFormat format = FlameFormat::html;
  std::string title{};  // If empty, the recorded command or the input's name.

  // Whether a width is the event's own quantity and not its count. If unset, it
  // is so for waits, calls and bytes. The page offers both.
  std::optional<bool> by_value{};

  bool expand_recursion = false;
};

// SVG if `path` ends in ".svg", else HTML.
FlameFormat flame_format_for(std::string_view path);

// The caller commits `out`.
void write_flame(const FlameInput& input, const FlameOptions& options, OutputFile& out);

// Compares the first event that has samples in each. Functions are matched as in FunctionNames.
void write_flame_diff(const FlameInput& before, const FlameInput& after, const FlameOptions& options,
                      OutputFile& out);

}  // namespace rootward
