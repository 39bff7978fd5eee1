// Where in the interpreter the frame pointer is not that of the running method, and where calls return.
#pragma once

#include "runtimes/hotspot/code_cache.h"

namespace rootward::hotspot {

struct FramelessCode {
  enum Kind : u8 {
    prologue,         // Builds a frame, which has its method once the code ends.
    linked_prologue,  // The rest of one that has set the frame pointer before its frame is complete.
    helper,           // Has put a frame record of its own on top of the method's frame.
    epilogue,         // Has removed the frame.
    intrinsic,        // Runs a method, such as Math.sin, without a frame.
  };

  Kind kind = prologue;
  CodeRange code;
  std::string name;
};

class InterpreterMap {
 public:
  // Appends the parts of one codelet, which may be a method's entry.
  using Scan = void (*)(const NamedCode& codelet, bool is_entry, std::string_view bytes,
                        std::vector<FramelessCode>& found);

  InterpreterMap(const CodeCache& cache, Target target, Scan scan);

  // Null where the method's frame is complete and the frame pointer is its own.
  const FramelessCode* frameless_at(u64 address) const;

  // Whether a method returns to `address`, and not a call of the JVM.
  bool is_return_entry(u64 address) const;

 private:
  std::vector<FramelessCode> frameless_;  // By address.
  std::vector<CodeRange> return_entries_;
};

}  // namespace rootward::hotspot
