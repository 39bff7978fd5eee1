// Reads the function and its source location out of the names that V8 gives its code.
#pragma once

#include "model/frame_table.h"

namespace rootward::v8 {

constexpr FrameKind kJavaScriptKind{"javascript", FrameKind::managed};

// For a function without a name, which starts at `line`.
std::string anonymous_name(std::string_view file, u32 line);

// "JS:*parse /app/main.js:12:3" is JavaScript's parse, whichever tier compiled it. The module is
// the source file. Nothing for a name of another form.
std::optional<FrameDescription> parse_code_name(std::string_view name);

}  // namespace rootward::v8
