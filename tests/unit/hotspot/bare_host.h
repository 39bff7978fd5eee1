// A Host with no native code and no BPF program, whose memory a test supplies.
#pragma once

#include "runtimes/runtime.h"

namespace rootward::hotspot {

class BareHost : public Host, public TargetMemory {
 public:
  FrameId add_frame(FrameDescription description) override {
    frames.push_back(std::move(description));
    return static_cast<FrameId>(frames.size() - 1);
  }

  i32 pid() const override { return 1; }
  TargetMemory& memory() override { return *this; }
  Kind kind() const override { return Kind::running; }
  bool has_jit_names() const override { return false; }
  std::optional<u64> linked_address(const Binary& /*binary*/, u64 /*address*/) override {
    return std::nullopt;
  }
  bool is_code(u64 /*address*/) override { return false; }
  bool is_anonymous_code(u64 /*address*/) override { return false; }
  u64 function_start(u64 /*address*/) override { return 0; }
  std::optional<StackEnd> step_native(Cursor& /*cursor*/, const Memory& /*memory*/) override {
    return StackEnd::no_rule;
  }
  FrameId native_frame(u64 /*address*/, bool /*is_return*/) override { return 0; }
  void forget_claims() override {}
  void note(std::string text) override { notes.push_back(std::move(text)); }

  std::vector<FrameDescription> frames;
  std::vector<std::string> notes;
};

}  // namespace rootward::hotspot
