// A source map, which leads from a place in a generated script to the source that it was made from.
#pragma once

#include <memory>

#include "runtimes/v8/functions.h"

namespace rootward::v8 {

class SourceMap {
 public:
  struct Location {
    std::string_view file;
    u32 line = 0;           // From 1.
    std::string_view name;  // Of the identifier that starts exactly there; empty if the map gives none.
  };

  // Null if it is malformed, or an index of other maps. Relative sources lie in `folder`.
  static std::unique_ptr<SourceMap> parse(std::string json, const std::string& folder);

  // The file that the script's last comment names, opened with the rights of process `pid`. Null if there is
  // none, or if the script on disk is no longer the one that runs.
  static std::unique_ptr<SourceMap> beside(const Script& script, i32 pid, WorkBudget& budget);

  std::optional<Location> find(const Script& script, i32 offset) const;

  // The original of the identifier `name` that ends at `offset`. Empty if the script has none such there.
  std::string_view name_before(const Script& script, i32 offset, std::string_view name) const;

  u64 bytes() const { return bytes_; }

 private:
  static constexpr u32 kNone = ~u32{0};

  struct Segment {
    u64 place = 0;  // The generated line and column, from 0.
    u32 source = kNone;
    u32 line = 0;
    u32 name = kNone;
  };

  bool decode(std::string_view mappings);

  std::vector<Segment> segments_;
  std::vector<std::string> sources_;
  std::vector<std::string> names_;
  std::u16string script_text_;  // If there are names.
  u64 bytes_ = 0;
};

}  // namespace rootward::v8
