// The lines of /proc/PID/status, as they were at one moment.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace rootward {

class ProcessStatus {
 public:
  // `pid` may be "self".
  explicit ProcessStatus(const std::string& pid);

  // False if the process has gone.
  explicit operator bool() const { return !text_.empty(); }

  // The value of a line such as "Tgid"; empty if there is none.
  std::string_view field(std::string_view name) const;

  std::vector<u64> numbers(std::string_view name, int base = 10) const;

  // The last number on a line: for "Uid" the file system user, and for "NStgid" the innermost pid.
  std::optional<u64> last_number(std::string_view name, int base = 10) const;

 private:
  std::string text_;
};

}  // namespace rootward
