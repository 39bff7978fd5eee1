#include "analysis/pattern.h"

#include <re2/re2.h>

#include "analysis/paths.h"

namespace rootward {

Result<Pattern> Pattern::compile(const std::string& text) {
  Pattern pattern;
  pattern.whole_ = std::make_shared<RE2>(text, RE2::Quiet);
  if (!pattern.whole_->ok())
    return Error{"'" + text + "' is not a regular expression: " + pattern.whole_->error(),
                 "Put a backslash before ( ) [ ] * + and ? where they stand for themselves."};
  pattern.literal_ = text;
  std::erase(pattern.literal_, '\\');
  pattern.has_variant_ = text.find("\\(") != text.npos;
  if (const std::size_t colon = text.find(':'); colon != text.npos && text[colon + 1] != ':') {
    auto expression = std::make_shared<RE2>(text.substr(colon + 1), RE2::Quiet);
    if (expression->ok()) pattern.after_file_ = std::move(expression);
  }
  return pattern;
}

// Parameters count only for a pattern that has a parenthesis, so that "int" does not match f(int).
bool Pattern::matches_name(const RE2& expression, const FunctionIdentity& function) const {
  return RE2::PartialMatch({function.name.data(), function.name.size()}, expression) ||
         (has_variant_ && RE2::PartialMatch(std::string(function.name).append(function.variant), expression));
}

bool Pattern::is_unique_name_of(const FunctionIdentity& function) const {
  std::string_view rest = literal_;
  if (!rest.starts_with(function.name) || !rest.ends_with(')')) return false;
  rest.remove_prefix(function.name.size());
  if (rest.starts_with(function.variant)) rest.remove_prefix(function.variant.size());
  if (!rest.starts_with(" (")) return false;
  rest = rest.substr(2, rest.size() - 3);
  const std::size_t comma = rest.find(", ");
  return ends_with_path(function.file.empty() ? function.module : function.file, rest.substr(0, comma)) &&
         (comma == rest.npos || ends_with_path(function.module, rest.substr(comma + 2)));
}

bool Pattern::matches(const FunctionIdentity& function) const {
  if (matches_name(*whole_, function) || is_file(function.file) || is_file(function.module) ||
      is_unique_name_of(function))
    return true;
  if (!after_file_) return false;
  const std::string_view file = std::string_view(literal_).substr(0, literal_.find(':'));
  return (ends_with_path(function.file, file) || ends_with_path(function.module, file)) &&
         matches_name(*after_file_, function);
}

bool Pattern::is_file(std::string_view path) const {
  return ends_with_path(path, literal_) && literal_.find_first_of("./") != literal_.npos;
}

}  // namespace rootward
