#include "collectors/trace/terms.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "capture/processor.h"

namespace rootward::trace {
namespace {

Error bad_term(std::string_view term, const TracedEvent& event, std::string remedy) {
  return usage_error(fmt::format("{} cannot have the term '{}'", event.name, term), std::move(remedy));
}

constexpr const char* kTypeLetters =
    "Give a letter for each: d (int), l (long), u (unsigned long), x (hex), s (string), or _ to skip one.";

bool set_type(char letter, Parameter& parameter) {
  constexpr std::string_view kLetters = "dluxs_";
  constexpr Shape kShapes[] = {Shape::integer, Shape::integer, Shape::natural,
                               Shape::hex,     Shape::string,  Shape::hex};
  const std::size_t index = kLetters.find(letter);
  if (index == kLetters.npos) return false;
  parameter.shape = kShapes[index];
  parameter.is_shown = letter != '_';
  // A marker knows the sizes of its own.
  if (letter == 'd') parameter.size = std::min<u8>(parameter.size, sizeof(int));
  return true;
}

Result<> set_types(std::string_view term, std::string_view letters, TracedEvent& event) {
  if (event.origin == Origin::syscall || event.origin == Origin::tracepoint)
    return bad_term(term, event, "Only probes need to be told their types.");
  while (event.origin == Origin::kprobe &&
         event.parameters.size() < std::min(letters.size(), host::kRegisterArguments)) {
    const std::size_t index = event.parameters.size();
    event.parameters.push_back(
        {.name = fmt::format("arg{}", index), .operand = host::argument(host::Convention::c, index)});
  }
  if (letters.size() > event.parameters.size())
    return bad_term(term, event,
                    fmt::format("It has {} arguments that can be read.", event.parameters.size()));
  for (std::size_t i = 0; i < event.parameters.size(); ++i)
    if (!set_type(i < letters.size() ? letters[i] : '_', event.parameters[i]))
      return bad_term(term, event, kTypeLetters);
  return {};
}

// A parameter goes by its name, or by its place as in arg0.
std::optional<u32> factor_named(std::string_view name, const TracedEvent& event) {
  if (name == "retval" && event.is_call()) return TracedEvent::kResult;
  for (u32 i = 0; i < event.parameters.size(); ++i) {
    const Parameter& parameter = event.parameters[i];
    const bool is_at_place = !parameter.name.starts_with("arg") && name == fmt::format("arg{}", i);
    if ((parameter.name == name || is_at_place) &&
        parameter.record_field.layout == Parameter::RecordField::scalar)
      return i;
  }
  return std::nullopt;
}

Result<> set_value(std::string_view term, std::string_view product, TracedEvent& event) {
  event.factors.clear();
  for (const std::string_view name : split(product, '*')) {
    const std::optional<u32> factor = factor_named(name, event);
    if (!factor) {
      std::string known = event.is_call() ? " retval" : "";
      for (const Parameter& parameter : event.parameters)
        if (parameter.record_field.layout == Parameter::RecordField::scalar) known += " " + parameter.name;
      return bad_term(term, event, known.empty() ? "It has no numbers." : "Its numbers are:" + known + ".");
    }
    event.factors.push_back(*factor);
    Parameter& parameter = *factor == TracedEvent::kResult ? *event.result : event.parameters[*factor];
    parameter.is_shown = true;
    if (parameter.shape == Shape::hex) parameter.shape = Shape::natural;
  }
  event.unit = term.starts_with("bytes") ? Unit::bytes : Unit::count;
  return {};
}

Result<> apply_term(std::string_view term, TracedEvent& event) {
  const std::string_view key = term.substr(0, term.find('='));
  const std::string_view value = term.substr(std::min(key.size() + 1, term.size()));
  if (key == "call-graph" &&
      (value == "no" || value == "fp" || value == "dwarf" || value == "lbr" || value == "auto")) {
    event.with_stack = value != "no";
    return {};
  }
  if (const u64 frames = parse_unsigned(value).value_or(0); key == "max-stack" && frames > 0) {
    event.max_stack = std::min<u64>(frames, ~u32{0});
    event.with_stack = event.with_stack.value_or(true);
    return {};
  }
  if (key == "args") return set_types(term, value, event);
  if ((key == "bytes" || key == "value") && !split(value, '*').empty()) return set_value(term, value, event);
  if (key == "returns" && event.is_call())
    return value.size() == 1 && value != "s" && value != "_" && set_type(value[0], *event.result)
               ? Result<>{}
               : bad_term(term, event, "Give d (int), l (long), u (unsigned long) or x (hex).");
  return bad_term(term, event,
                  "The terms are call-graph=fp|dwarf|no, max-stack=N, bytes=ARGUMENT, value=ARGUMENT, "
                  "args=TYPES and, for a return probe, returns=TYPE.");
}

}  // namespace

Result<std::pair<std::string, std::string>> split_terms(const std::string& text) {
  const bool is_closed = text.ends_with('/') && text.size() > 1;
  const std::size_t open = text.rfind('/', text.size() - (is_closed ? 2 : 1));
  const std::string terms =
      open == text.npos ? "" : text.substr(open + 1, text.size() - open - (is_closed ? 2 : 1));
  // The end of a path is followed by a colon and a symbol, which may be operator=.
  if (open == text.npos || terms.find(':') != terms.npos || (!is_closed && terms.find('=') == terms.npos))
    return std::pair(text, std::string());
  if (!is_closed)
    return usage_error("-e " + text + ": the terms lack their closing slash",
                       "Write them as EVENT/max-stack=10/.");
  return std::pair(text.substr(0, open), terms);
}

Result<> apply_terms(std::string_view terms, TracedEvent& event) {
  if (event.is_call()) event.unit = Unit::nanoseconds;
  for (const std::string_view term : split(terms, ',')) RW_TRY(apply_term(term, event));
  return {};
}

}  // namespace rootward::trace
