#include "runtimes/v8/code_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "os/file.h"

namespace rootward::v8 {
namespace {

bool take_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

// Removes a final ":NUMBER".
std::optional<u64> take_position(std::string_view& text) {
  const std::size_t colon = text.rfind(':');
  const auto number = colon == std::string_view::npos ? std::nullopt : parse_unsigned(text.substr(colon + 1));
  if (number) text = text.substr(0, colon);
  return number;
}

// "get size /my app/a.js": both the name and the script may hold spaces.
std::size_t space_before_script(std::string_view text) {
  const std::size_t space = std::min({text.find(" /"), text.find(" file:"), text.find(" native ")});
  return space != std::string_view::npos ? space : text.rfind(' ');
}

// "*parse /app/main.js:12:3". The marks before the name tell the tier.
FrameDescription describe_javascript(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("~^+*'"), text.size()));
  FrameDescription::Line source;
  if (const auto last = take_position(text)) {
    source.line = take_position(text).value_or(*last);
    const std::size_t space = space_before_script(text);
    std::string_view script = text.substr(space + 1);
    take_prefix(script, "file://");
    source.file = script;
    text = text.substr(0, space == std::string_view::npos ? 0 : space);
  }
  source.function = trim(text);
  if (source.function.empty()) source.function = anonymous_name(source.file, source.line);
  return {.lines = {source}, .kind = kJavaScriptKind, .module_path = source.file};
}

}  // namespace

std::string anonymous_name(std::string_view file, u32 line) {
  return fmt::format("(anonymous {}:{})", base_name(file), line);
}

std::optional<FrameDescription> parse_code_name(std::string_view name) {
  for (const std::string_view tag :
       {"JS:", "Eval:", "Script:", "Function:", "LazyCompile:", "InterpretedFunction:"})
    if (take_prefix(name, tag)) return describe_javascript(name);
  return std::nullopt;
}

}  // namespace rootward::v8
