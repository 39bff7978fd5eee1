// Places to probe in programs and libraries: functions, and the markers of USDT.
#pragma once

#include "capture/session.h"
#include "capture/trace/event.h"

namespace rootward::trace {

// The path of `name`, which is a path already, a program in PATH, or a library's short name such as
// "libc". What the target has mapped comes first.
Result<std::string> find_binary(const std::string& name, const Target& target);

// In these two, `binary` is as the user wrote it, and `path` what that stands for.

// `function` is a glob, or a symbol, or a C++ or Rust name.
Result<TracedEvents> find_uprobes(const std::string& binary, const std::string& path,
                                  const std::string& function, bool at_return);

// `marker` is a glob for "PROVIDER:NAME".
Result<TracedEvents> find_markers(const std::string& binary, const std::string& path,
                                  const std::string& marker);

}  // namespace rootward::trace
