// What the frames of a profile are called: modules, functions and source lines.
#pragma once

#include <optional>

#include "model/frame_kind.h"
#include "model/stack_table.h"
#include "model/string_table.h"

namespace rootward {

using ModuleId = u32;
using FunctionId = u32;

struct Module {
  StringId path = 0;
  StringId build_id = 0;  // In hex.
  u64 address_bias = 0;   // A frame's address minus its offset in the file.
};

// Two functions are the same only if all of these fields are equal.
struct Function {
  bool operator==(const Function&) const = default;

  StringId name = 0;
  ModuleId module = 0;
  FrameKind kind = FrameKind::native;
  StringId file = 0;     // Where it is defined; empty if unknown.
  StringId variant = 0;  // Tells apart functions with one name and file, such as by their parameters.
};

// The source line of a frame's call or instruction, in one function.
struct SourceLine {
  FunctionId function = 0;
  StringId file = 0;
  u32 line = 0;  // 0 if unknown.
};

// One physical frame. It shows as several when functions were inlined.
struct Frame {
  u64 address = 0;  // As linked if the ELF file is known, else as given; 0 if there is none.
  u32 offset = 0;   // From the start of the function.
  u32 first_line = 0;
  u32 line_count = 0;  // At least 1.
};

// A frame in plain strings, as a symbolizer or a runtime hands it over.
struct FrameDescription {
  struct Line {
    std::string function;
    std::string file{};
    u32 line = 0;
    std::string variant{};                    // As in Function.
    std::optional<std::string> defined_in{};  // The function's own file, where that is not `file`.
  };

  std::vector<Line> lines;  // The real function first, then those inlined into it.
  FrameKind kind = FrameKind::native;
  std::string module_path{};
  std::string build_id{};
  u64 address_bias = 0;
  u64 address = 0;
  u32 offset = 0;
};

// Every id counts up from 0 in order of creation. Module 0 is "no module".
class FrameTable {
 public:
  FrameTable();

  StringId intern_string(std::string_view text) { return strings_.intern(text); }
  ModuleId intern_module(const Module& module);
  FunctionId intern_function(const Function& function);

  // Always makes a new frame: the caller knows best which frames are the same.
  FrameId add_frame(u64 address, u32 offset, std::span<const SourceLine> outermost_first);
  FrameId add_frame(const FrameDescription& description);

  std::string_view string(StringId id) const { return strings_[id]; }
  const Module& module(ModuleId id) const { return modules_[id]; }
  const Function& function(FunctionId id) const { return functions_[id]; }
  const Frame& frame(FrameId id) const { return frames_[id]; }
  std::string_view function_name(FunctionId id) const { return strings_[functions_[id].name]; }
  std::string_view module_path(FunctionId id) const { return strings_[modules_[functions_[id].module].path]; }

  // The real function first, then those inlined into it.
  std::span<const SourceLine> lines(FrameId id) const {
    return {lines_.begin() + frames_[id].first_line, frames_[id].line_count};
  }

  u32 string_count() const { return strings_.size(); }
  u32 module_count() const { return static_cast<u32>(modules_.size()); }
  u32 function_count() const { return static_cast<u32>(functions_.size()); }
  u32 frame_count() const { return static_cast<u32>(frames_.size()); }

 private:
  StringTable strings_;
  std::vector<Module> modules_;
  std::vector<Function> functions_;
  GrowingArray<Frame> frames_;
  GrowingArray<SourceLine> lines_;
  HashMap<u64, ModuleId> module_index_;
  HashMap<Function, FunctionId> function_index_;
};

}  // namespace rootward
