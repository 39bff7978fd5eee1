#include "analysis/pattern.h"

#include <re2/re2.h>

namespace rootward {

Result<Pattern> Pattern::compile(const std::string& text) {
  Pattern pattern;
  pattern.compiled_ = std::make_shared<RE2>(text, RE2::Quiet);
  if (pattern.compiled_->ok()) return pattern;
  return Error{"'" + text + "' is not a regular expression: " + pattern.compiled_->error(),
               "Put a backslash before ( ) [ ] * + and ? where they stand for themselves."};
}

bool Pattern::matches(std::string_view text) const { return RE2::PartialMatch(text, *compiled_); }

}  // namespace rootward
