// What a user gives to choose functions: a regular expression for their names, a file, or both.
// RE2 takes linear time whatever the expression.
#pragma once

#include <memory>
#include <string_view>

#include "analysis/function_list.h"
#include "base/result.h"

namespace re2 {
class RE2;
}

namespace rootward {

class Pattern {
 public:
  static Result<Pattern> compile(const std::string& text);

  // The expression may match anywhere in the name. "FILE:EXPRESSION" matches only in a source file or
  // module whose path ends with FILE, and so does "NAME (FILE)", as a report writes it.
  bool matches(const FunctionIdentity& function) const;

  // Whether the pattern is the end of `path`. It needs a dot or a slash, so that a name never is.
  bool is_file(std::string_view path) const;

 private:
  bool matches_name(const re2::RE2& expression, const FunctionIdentity& function) const;
  bool is_unique_name_of(const FunctionIdentity& function) const;

  std::string literal_;  // The pattern without its backslashes.
  bool has_variant_ = false;
  std::shared_ptr<const re2::RE2> whole_;
  std::shared_ptr<const re2::RE2> after_file_;  // Null unless the pattern may be "FILE:EXPRESSION".
};

}  // namespace rootward
