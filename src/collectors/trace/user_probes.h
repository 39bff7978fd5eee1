// Places to probe in programs and libraries: functions, and the markers of USDT.
#pragma once

#include "binary/binary.h"
#include "capture/session.h"
#include "collectors/trace/event.h"

namespace rootward::trace {

struct ProbedFile {
  std::string path;  // For the kernel.
  std::shared_ptr<Binary> binary;
  std::shared_ptr<UniqueFd> opened{};  // For a file that a process has mapped, whose path it could change.
};

// `name` is a path, a program in PATH, or a library's short name such as
// "libc". What the target has mapped comes first.
Result<ProbedFile> find_binary(const std::string& name, const Target& target);

// In these two, `binary` is as the user wrote it, and `found` what that stands for.

// `function` is a glob, or a symbol, or a C++ or Rust name.
Result<TracedEvents> find_uprobes(const std::string& binary, const ProbedFile& found,
                                  const std::string& function, bool at_return);

// `marker` is a glob for "PROVIDER:NAME".
Result<TracedEvents> find_markers(const std::string& binary, const ProbedFile& found,
                                  const std::string& marker);

}  // namespace rootward::trace
