// Where in the interpreter rbp is not the frame of the running method.
#pragma once

#include "runtimes/hotspot/code_cache.h"

namespace rootward::hotspot {

// Code that runs while no frame stands.
struct FramelessCode {
  enum Kind : u8 {
    prologue,   // Builds a frame, which has its method once the code ends.
    epilogue,   // Has removed the frame.
    intrinsic,  // Does a method's work, such as Math.sin, without any.
  };

  Kind kind = prologue;
  CodeRange code;
  std::string name;
};

class InterpreterMap {
 public:
  InterpreterMap(const CodeCache& cache, Target target);

  // Null where the frame stands.
  const FramelessCode* frameless_at(u64 address) const;

 private:
  void scan(const NamedCode& codelet, std::string_view bytes);

  std::vector<FramelessCode> frameless_;  // By address.
};

}  // namespace rootward::hotspot
