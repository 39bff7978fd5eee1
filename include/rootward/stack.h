// Stacks and their frames, wherever they came from.
//
// Both are cheap to copy, and keep alive the names that they refer to. A std::string_view from either is
// valid for as long as any object from the same profile or process is.
#pragma once

#include <rootward/common.h>

#include <vector>

namespace rootward::v1 {

// Later releases may add kinds.
enum class FrameKind : std::uint8_t { native, kernel, java, python, javascript, go, jit };

// One function on a stack, inlined or not. Unknown texts are empty, and unknown numbers 0.
class ROOTWARD_API Frame {
 public:
  // Demangled. Code without a symbol is "module+0xSTART".
  std::string_view function() const;

  // Of the instruction or the call that the frame stands at.
  std::string_view file() const;
  std::uint32_t line() const;

  FrameKind kind() const;

  // It was inlined into the next frame towards the root, and has that one's address.
  bool is_inlined() const;

  // The binary's path, and its build id in hex.
  std::string_view module() const;
  std::string_view build_id() const;

  // As linked where the binary is known, else as the input gave it.
  std::uint64_t address() const;

 private:
  friend detail::Access;
  Frame() = default;
  struct State;
  std::shared_ptr<const State> state_;
  std::uint64_t index_ = 0;
};

class ROOTWARD_API Stack {
 public:
  // Leaf first. It takes time for the frames that it returns, however deep the stack is.
  std::vector<Frame> frames(std::size_t at_most = SIZE_MAX) const;

  // Stacks of one profile or process with the same id have the same frames, but may end differently.
  std::uint64_t id() const;

  // How it ended: "whole", "kernel-only", "unverified" (the input does not say), or the reason why it is
  // truncated, such as "no-rule". Later releases may add reasons.
  std::string_view ending() const;

  // The same as a phrase for a user.
  std::string_view explanation() const;

  // It is known to reach the outermost frame, or known not to. It may be neither.
  bool is_whole() const;
  bool is_truncated() const;

  // Its older frames were not copied at the sample's own instant.
  bool is_joined() const;

 private:
  friend detail::Access;
  Stack() = default;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace rootward::v1
