// Works out where functions are defined, for inputs that give only the files of their lines.
#pragma once

#include "model/frame_table.h"

namespace rootward {

// `run` in a.py and `run` in b.py are two functions. But one C function may have lines in a header too, and
// lines with no file. So a new file makes a new function only if it and the first are both sources in their
// own right, and the code does not belong to a function that has been seen.
class FunctionFiles {
 public:
  explicit FunctionFiles(FrameTable& frames) : frames_(frames) {}

  // `function` has no file yet. `start` is its address, or 0 if that is unknown or it was inlined.
  FunctionId intern(Function function, StringId line_file, u64 start = 0);

  FrameId add_frame(const FrameDescription& description);

 private:
  // Most names belong to one function, with one start.
  struct Namesakes {
    FunctionId first = 0;
    FunctionId at_first_start = 0;
    u64 first_start = 0;
  };

  bool is_another_function(FrameKind kind, StringId first_file, StringId file) const;

  FrameTable& frames_;
  std::vector<SourceLine> lines_;
  HashMap<Function, Namesakes> of_name_;  // The keys have no file.
  HashMap<std::array<u64, 2>, FunctionId>
      by_start_;  // For the other starts; also by the first function of the name.
};

}  // namespace rootward
