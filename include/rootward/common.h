// What every part of librootward uses. See docs/reference/library.md.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#define ROOTWARD_API __attribute__((visibility("default")))

namespace rootward::v1 {

namespace detail {
struct Access;
}

// The loaded library's version, as in "0.1.0".
ROOTWARD_API std::string_view version() noexcept;

// An input that cannot be read, or a wrong use of the library. A broken stack is not an error: see Stack.
class ROOTWARD_API Error : public std::runtime_error {
 public:
  explicit Error(const std::string& cause, const std::string& remedy = {});

  // What to do about it; may be empty.
  const char* remedy() const noexcept;

 private:
  std::shared_ptr<const std::string> remedy_;
};

// Where to find binaries, and how much to read of them.
class ROOTWARD_API Options {
 public:
  Options();

  // A folder that stands for the root of the machine where the code ran.
  Options& symfs(const std::string& folder);

  // A copy of that machine's /proc/kallsyms.
  Options& kallsyms(const std::string& path);

  // False leaves a binary's DWARF unread: no inlined frames, files or lines.
  Options& debug_info(bool read);

  // How to decode a hardware trace, as perf's --itrace says it.
  Options& itrace(const std::string& spelling);

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace rootward::v1

// The library's own sources have other types under some of these names.
#ifndef ROOTWARD_LIBRARY_SOURCE
namespace rootward {
using namespace v1;
}
#endif
