// Reads what V8 knows of a function: its name, its script and its bytecode.
#pragma once

#include <deque>
#include <memory>

#include "runtimes/v8/heap.h"

namespace rootward::v8 {

constexpr std::string_view kUnnamedScript = "<anonymous>";

struct Script {
  // From 1, and 0 if unknown.
  u32 line_of(i32 offset) const;

  Tagged address = 0;  // Where it was last seen.
  i32 id = 0;
  u64 known_since = 0;  // When we first read it.
  std::string name;
  u32 length = 0;
  i32 first_line = 0;            // From 0.
  std::vector<u32> line_starts;  // Empty if the source could not be read.
  std::string map_url{};         // Of its source map; empty if it names none.
  u32 line_attempts = 0;
};

struct ScriptFunction {
  bool is_same_as(const ScriptFunction& other) const {
    return script == other.script && start == other.start && end == other.end;
  }

  Tagged shared = 0;  // Its SharedFunctionInfo, until the next full collection.
  std::string name;   // Empty if it has none.
  std::shared_ptr<const Script> script;
  i32 start = 0;  // In the script's characters.
  i32 end = 0;
  std::string positions;           // The table for its bytecode.
  bool has_inferred_name = false;  // V8 made the name up from the expression around it.
};

// The functions of one heap.
class Functions {
 public:
  explicit Functions(Heap& heap) : heap_(heap) {}

  std::optional<ScriptFunction> read(Tagged shared);

  // 0 if `shared` is no SharedFunctionInfo, or has not been compiled.
  Tagged bytecode_of(Tagged shared);

  // Bytecode does not point to its function. This looks for that in the scripts that were met last.
  Tagged search_for_owner(const Object& bytecode);

  // The same in the memory around the bytecode, and around the functions that were met last. That finds one
  // of any script, but also the remains of a dead one, so it is only for a heap that has freed nothing.
  Tagged scan_for_owner(Tagged bytecode);

  u64 bytes_kept() const { return bytes_kept_; }

 private:
  struct Scope {
    Tagged name = 0;
    Tagged inferred_name = 0;
    i32 start = 0;
    i32 end = 0;
  };

  std::optional<Scope> scope_of(const Object& shared);
  std::shared_ptr<const Script> script_of(const Object& shared);
  void read_lines(const Object& object, Script& script);
  Tagged search_script(const Script& script, Tagged bytecode, i32 start);

  Heap& heap_;
  HashMap<u64, std::shared_ptr<Script>> scripts_;  // By id.
  std::deque<std::shared_ptr<Script>> recent_;
  std::deque<u64> recent_chunks_;
  u64 bytes_kept_ = 0;
};

}  // namespace rootward::v8
