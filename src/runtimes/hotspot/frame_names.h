// The profile's frames for Java methods and the JVM's stubs.
#pragma once

#include <unordered_map>

#include "runtimes/hotspot/code_cache.h"
#include "runtimes/hotspot/methods.h"

namespace rootward::hotspot {

class FrameNames {
 public:
  FrameNames(const Layout& layout, Host& host, Target target)
      : layout_(layout), host_(host), target_(target), methods_(layout, target) {}

  // An interpreted frame, from its Method* and the pointer to its bytecode, which a native method lacks.
  FrameId interpreted(u64 method, u64 bytecode, u64 time) {
    const Interpreted* known = interpreted_.find(bytecode != 0 ? bytecode : method);
    if (known != nullptr && known->method->address == method && known->method->holds_at(time)) [[likely]]
      return known->frame;
    return name_interpreted(method, bytecode, time);
  }

  // An interpreted frame that is still being built.
  FrameId entered(u64 address, u64 time);

  bool is_bytecode_of(u64 method, u64 pointer, u64 time);

  // A compiled frame with the methods inlined at `record`, if there is one.
  FrameId compiled(const Blob& blob, std::optional<DebugInfo::Record> record, u64 time);

  FrameId stub(const std::string& name);

  // For a frame that can be walked, but whose method is gone.
  FrameId unknown_method();
  bool is_unknown(FrameId frame) const { return frame == unknown_; }

 private:
  struct Interpreted {
    const Method* method = nullptr;
    FrameId frame = 0;
  };

  FrameId name_interpreted(u64 address, u64 bytecode, u64 time);
  FrameId add(std::vector<FrameDescription::Line> lines, FrameKind kind);

  const Layout& layout_;
  Host& host_;
  Target target_;
  Methods methods_;
  HashMap<u64, Interpreted> interpreted_;
  HashMap<u64, FrameId> compiled_;  // By the blob's serial and the scope.
  std::unordered_map<std::string, FrameId> by_text_;
  std::optional<FrameId> unknown_;
};

}  // namespace rootward::hotspot
