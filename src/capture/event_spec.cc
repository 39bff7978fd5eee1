#include "capture/event_spec.h"

#include <fmt/core.h>
#include <linux/hw_breakpoint.h>

#include "base/text.h"
#include "os/perf_event.h"

namespace rootward {
namespace {

struct NamedEvent {
  std::string name;
  u32 type;
  u64 config;
};

std::vector<NamedEvent> named_events() {
  std::vector<NamedEvent> events;
  // Each list is in the order of the kernel's numbers, with a slash between two names for one event.
  const auto add = [&](u32 type, std::string_view list) {
    u64 config = 0;
    for (const std::string_view names : split(list, ' ')) {
      for (const std::string_view name : split(names, '/'))
        events.push_back({std::string(name), type, config});
      ++config;
    }
  };
  add(PERF_TYPE_HARDWARE,
      "cycles/cpu-cycles instructions cache-references cache-misses branches/branch-instructions "
      "branch-misses "
      "bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles");
  add(PERF_TYPE_SOFTWARE,
      "cpu-clock task-clock page-faults/faults context-switches/cs cpu-migrations/migrations minor-faults "
      "major-faults alignment-faults emulation-faults");
  u64 cache = 0;
  for (const char* name : {"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"}) {
    u64 operation = 0;
    for (const char* verb : {"load", "store"}) {
      events.push_back({fmt::format("{}-{}s", name, verb), PERF_TYPE_HW_CACHE, cache | operation << 8});
      events.push_back(
          {fmt::format("{}-{}-misses", name, verb), PERF_TYPE_HW_CACHE, cache | operation << 8 | 1 << 16});
      ++operation;
    }
    ++cache;
  }
  return events;
}

std::optional<perf_event_attr> attribute_named(std::string_view name) {
  for (const NamedEvent& event : named_events())
    if (event.name == name) return base_attribute(event.type, event.config);
  const auto raw = name.starts_with('r') ? parse_unsigned(name.substr(1), 16) : std::nullopt;
  // "read" is a system call, though it looks like a raw event.
  if (raw && name.find_first_of("0123456789") != std::string_view::npos)
    return base_attribute(PERF_TYPE_RAW, *raw);
  return std::nullopt;
}

Error bad_event(std::string_view text, std::string_view why, std::string remedy) {
  return usage_error(fmt::format("-e {}: {}", text, why), std::move(remedy));
}

Result<> apply_modifiers(std::string_view modifiers, EventSpec& spec) {
  perf_event_attr& attribute = spec.attribute;
  const auto has = [&](char letter) { return modifiers.find(letter) != std::string_view::npos; };
  for (const char letter : modifiers) {
    if (letter == 'p' && attribute.precise_ip < 3) ++attribute.precise_ip;
    if (letter != 'p' && letter != 'u' && letter != 'k')
      return bad_event(spec.name, fmt::format("unknown modifier '{}'", letter),
                       "The modifiers are u (user), k (kernel) and p (precise).");
  }
  spec.has_side = has('u') || has('k');
  attribute.exclude_user = spec.has_side && !has('u');
  attribute.exclude_kernel = attribute.exclude_hv = spec.has_side && !has('k');
  return {};
}

Result<> apply_terms(std::string_view terms, EventSpec& spec) {
  for (const std::string_view term : split(terms, ',')) {
    const std::string_view key = term.substr(0, term.find('='));
    const u64 value = parse_unsigned(term.substr(term.find('=') + 1)).value_or(0);
    if (value == 0 || (key != "period" && key != "freq" && key != "max-stack"))
      return bad_event(spec.name, fmt::format("cannot use the term '{}'", term),
                       "The terms are period=N, freq=N and max-stack=N, with N above 0.");
    if (key == "max-stack") {
      spec.max_stack = std::min<u64>(value, ~u32{0});
    } else {
      spec.attribute.freq = key == "freq";
      spec.attribute.sample_period = value;
    }
  }
  return {};
}

// mem:ADDRESS[/LENGTH][:ACCESS[:MODIFIERS]]
Result<> parse_breakpoint(EventSpec& spec) {
  const std::vector<std::string_view> parts = split(spec.name, ':');
  const std::vector<std::string_view> range = split(parts.size() > 1 ? parts[1] : "", '/');
  const std::string_view access = parts.size() > 2 ? parts[2] : "rw";
  const auto address = range.empty()                ? std::nullopt
                       : range[0].starts_with("0x") ? parse_unsigned(range[0].substr(2), 16)
                                                    : parse_unsigned(range[0]);
  const auto length = range.size() > 1 ? parse_unsigned(range[1]) : access == "x" ? sizeof(long) : 4;
  if (!address || !length || parts.size() > 4 || access.find_first_not_of("rwx") != std::string_view::npos)
    return bad_event(spec.name, "malformed breakpoint", "Write it as mem:0xADDRESS[/LENGTH][:rw|w|x].");
  spec.attribute = base_attribute(PERF_TYPE_BREAKPOINT, 0);
  spec.attribute.bp_addr = *address;
  spec.attribute.bp_len = *length;
  for (const char letter : access)
    spec.attribute.bp_type |= letter == 'r'   ? HW_BREAKPOINT_R
                              : letter == 'w' ? HW_BREAKPOINT_W
                                              : HW_BREAKPOINT_X;
  return apply_modifiers(parts.size() > 3 ? parts[3] : "", spec);
}

std::string_view leading_name(std::string_view text) { return text.substr(0, text.find_first_of(":/")); }

}  // namespace

bool EventSpec::is_clock() const {
  return attribute.type == PERF_TYPE_SOFTWARE && attribute.config <= PERF_COUNT_SW_TASK_CLOCK;
}

bool EventSpec::is_hardware() const {
  return attribute.type != PERF_TYPE_SOFTWARE && attribute.type != PERF_TYPE_BREAKPOINT;
}

std::vector<std::string> split_events(std::string_view list) {
  std::vector<std::string> events;
  bool in_terms = false;
  for (const std::string_view piece : split(list, ',')) {
    if (in_terms)
      events.back().append(",").append(piece);
    else
      events.emplace_back(piece);
    // A path has slashes too, so terms are known by the = that follows the last one.
    const std::size_t slash = events.back().rfind('/');
    in_terms = slash != std::string::npos && events.back().find('=', slash) != std::string::npos;
  }
  return events;
}

bool is_sampled_event(std::string_view text) {
  return text.starts_with("mem:") || attribute_named(leading_name(text));
}

Result<EventSpec> parse_event(std::string_view text) {
  EventSpec spec{std::string(text)};
  if (text.starts_with("mem:")) {
    RW_TRY(parse_breakpoint(spec));
    return spec;
  }
  const std::optional<perf_event_attr> attribute = attribute_named(leading_name(text));
  if (!attribute)
    return bad_event(text, "unknown event",
                     "Try cycles, instructions, cache-misses, cpu-clock, page-faults, context-switches or "
                     "mem:0xADDRESS:w.");
  spec.attribute = *attribute;
  std::string_view rest = text.substr(leading_name(text).size());
  if (rest.starts_with('/')) {
    const std::size_t end = rest.find('/', 1);
    if (end == std::string_view::npos)
      return bad_event(text, "the terms lack their closing slash", "Write them as EVENT/period=1000/.");
    RW_TRY(apply_terms(rest.substr(1, end - 1), spec));
    rest.remove_prefix(end + 1);
  }
  RW_TRY(apply_modifiers(rest.substr(rest.starts_with(':') ? 1 : 0), spec));
  return spec;
}

std::vector<std::string> sampled_event_names() {
  std::vector<std::string> names;
  for (NamedEvent& event : named_events()) names.push_back(std::move(event.name));
  return names;
}

}  // namespace rootward
