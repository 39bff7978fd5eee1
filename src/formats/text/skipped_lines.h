// Counts the lines that a text reader could not use, and tells the user of the first.
#pragma once

#include "base/text.h"
#include "model/profile.h"

namespace rootward::text {

class SkippedLines {
 public:
  void add(u64 number, std::string_view line) {
    if (count_++ == 0) first_ = "line " + with_commas(number) + ": " + std::string(trim(line).substr(0, 80));
  }

  void report(Profile& profile, const std::string& expected) const {
    if (count_ == 0) return;
    profile.counters["skipped_lines"] += count_;
    profile.note(count_ == 1 ? "Skipped one line that is not " + expected + ", " + first_
                             : "Skipped " + with_commas(count_) + " lines that are not " + expected +
                                   "; the first is " + first_);
  }

 private:
  u64 count_ = 0;
  std::string first_;
};

}  // namespace rootward::text
