// A regular expression from the user. RE2 takes linear time whatever the pattern.
#pragma once

#include <memory>
#include <string_view>

#include "base/result.h"

namespace re2 {
class RE2;
}

namespace rootward {

class Pattern {
 public:
  static Result<Pattern> compile(const std::string& text);

  // Whether it matches anywhere in `text`.
  bool matches(std::string_view text) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace rootward
