// The kernel's tracepoints, as tracefs describes them.
#pragma once

#include "collectors/trace/event.h"
#include "os/file.h"

namespace rootward::trace {

class Tracefs {
 public:
  // Where it is not mounted, this makes a mount that is attached nowhere and goes with the object.
  static Result<Tracefs> open();

  // Each as "SYSTEM:NAME".
  Result<std::vector<std::string>> names() const;
  Result<TracedEvent> describe(const std::string& name) const;

 private:
  explicit Tracefs(UniqueFd root) : root_(std::move(root)) {}
  Result<std::string> read(const std::string& path) const;

  UniqueFd root_;
};

// From the text of its `format` file.
Result<TracedEvent> parse_tracepoint(const std::string& name, std::string_view format);

}  // namespace rootward::trace
