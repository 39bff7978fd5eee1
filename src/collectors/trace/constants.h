// The names of the flags, commands and errors in system calls.
#pragma once

#include <vector>

#include "base/bytes.h"

namespace rootward::trace {

struct Constants {
  struct Named {
    std::string name;
    u32 value = 0;
  };

  // "O_WRONLY|O_CREAT". What has no name stays a number.
  std::string spell(u32 value) const;

  std::string_view key;
  u32 choice_mask = 0;  // The bits that hold one of `choices`.
  std::vector<Named> choices;
  std::vector<Named> flags{};  // Those of several bits come before their parts.
};

// Null if there are none of that key.
const Constants* find_constants(std::string_view key);

// "ENOENT" and "No such file or directory", also for the kernel's own ERESTARTSYS and the like.
std::string errno_name(int code);
std::string_view errno_text(int code);

}  // namespace rootward::trace
