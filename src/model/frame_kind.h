// The kind of code that a frame runs. Each runtime defines its own kind, in its own folder.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace rootward {

// A short name, and whether the code is managed. The name may come from a file, so it can hold any bytes.
class FrameKind {
 public:
  // Managed code is compiled or interpreted while the program runs. Other code is compiled into a file.
  enum Code : bool { compiled, managed };

  static constexpr std::size_t kLongestName = 23;

  static const FrameKind native;
  static const FrameKind kernel;
  static const FrameKind jit;  // Generated code that no runtime has claimed.

  // The name ends at its first NUL, or after kLongestName bytes.
  constexpr FrameKind(std::string_view name, Code code) : code_(code) {
    std::ranges::copy(name.substr(0, std::min(name.find('\0'), kLongestName)), name_.begin());
  }

  bool operator==(const FrameKind&) const = default;

  friend constexpr bool is_managed(const FrameKind& kind) { return kind.code_ == managed; }

  // The result points into `kind`.
  friend constexpr std::string_view name_of(const FrameKind& kind) {
    return {kind.name_.begin(), std::ranges::find(kind.name_, '\0')};
  }

 private:
  std::array<char, kLongestName> name_{};
  Code code_;
};

inline constexpr FrameKind FrameKind::native{"native", compiled};
inline constexpr FrameKind FrameKind::kernel{"kernel", compiled};
inline constexpr FrameKind FrameKind::jit{"jit", managed};

}  // namespace rootward
