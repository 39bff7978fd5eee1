#include "collectors/trace/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "capture/event_spec.h"
#include "collectors/trace/kprobes.h"
#include "collectors/trace/matching.h"
#include "collectors/trace/syscalls.h"
#include "collectors/trace/terms.h"
#include "collectors/trace/tracepoints.h"
#include "collectors/trace/user_probes.h"

namespace rootward::trace {
namespace {

constexpr const char* kListAdvice = "'rootward list' shows the events.";

// What stands before the first colon, and after it.
std::pair<std::string, std::string> split_at_colon(const std::string& text) {
  const std::size_t colon = text.find(':');
  return {text.substr(0, colon), colon == text.npos ? "" : text.substr(colon + 1)};
}

bool is_kernel_probe(std::string_view kind) { return kind == "kprobe" || kind == "kretprobe"; }
bool is_user_probe(std::string_view kind) {
  return kind == "uprobe" || kind == "uretprobe" || kind == "usdt";
}

Result<std::vector<std::string>> tracepoint_names() {
  RW_ASSIGN(const Tracefs tracefs, Tracefs::open());
  return tracefs.names();
}

Error unknown_event(const std::string& name) {
  std::vector<std::string> names = syscall_names(false);
  for (std::string& sampled : sampled_event_names()) names.push_back(std::move(sampled));
  if (const auto tracepoints = tracepoint_names())
    names.insert(names.end(), tracepoints->begin(), tracepoints->end());
  return unknown_name("unknown event '" + name + "'", name, names, kListAdvice);
}

Result<TracedEvents> find_syscalls(const std::string& glob) {
  TracedEvents events;
  for (const std::string& name : is_glob(glob) ? matching(glob, syscall_names(true)) : std::vector{glob})
    if (std::optional<TracedEvent> event = describe_syscall(name)) events.push_back(std::move(*event));
  if (events.empty()) return unknown_event(glob);
  return events;
}

Result<TracedEvents> find_tracepoints(const std::string& glob) {
  RW_ASSIGN(const Tracefs tracefs, Tracefs::open());
  RW_ASSIGN(const std::vector<std::string> names, tracefs.names());
  TracedEvents events;
  for (const std::string& name : matching(glob, names)) {
    RW_ASSIGN(events.emplace_back(), tracefs.describe(name));
  }
  if (events.empty()) return unknown_event(glob);
  return events;
}

Result<TracedEvents> find_user_probes(const std::string& kind, const std::string& rest,
                                      const Target& target) {
  const auto [binary, symbol] = split_at_colon(rest);
  if (binary.empty() || symbol.empty())
    return usage_error(fmt::format("'{}:{}' is incomplete", kind, rest),
                       kind == "usdt"
                           ? "Write it as usdt:BINARY:PROVIDER:NAME."
                           : fmt::format("Write it as {0}:BINARY:FUNCTION, as in {0}:libc:malloc.", kind));
  RW_ASSIGN(const ProbedFile file, find_binary(binary, target));
  if (kind != "usdt") return find_uprobes(binary, file, symbol, kind == "uretprobe");
  return find_markers(binary, file, symbol.find(':') == symbol.npos ? "*:" + symbol : symbol);
}

Result<TracedEvents> find_places(const std::string& name, const Target& target) {
  const auto [kind, rest] = split_at_colon(name);
  if (is_sampled_event(name))
    return usage_error(name + " is sampled, not traced", "Use 'rootward record -e " + name + "'.");
  if (kind == name) return find_syscalls(name);
  if (is_kernel_probe(kind)) return find_kprobes(rest, kind == "kretprobe");
  if (is_user_probe(kind)) return find_user_probes(kind, rest, target);
  return find_tracepoints(kind == "tracepoint" ? rest : name);
}

void add_entries(const std::vector<std::string>& names, std::string_view kind, Listing& listing) {
  for (const std::string& name : names) listing.entries.push_back({name, kind});
}

Result<Listing> list_probes(const std::string& kind, const std::string& rest) {
  std::set<std::string> names;
  if (is_kernel_probe(kind)) {
    RW_ASSIGN(const std::vector<std::string> functions, kernel_function_names());
    for (const std::string& name : matching(rest.empty() ? "*" : rest, functions))
      names.insert(fmt::format("{}:{}", kind, name));
  } else {
    const auto [binary, symbol] = split_at_colon(rest);
    RW_ASSIGN(const TracedEvents events, find_user_probes(kind, symbol.empty() ? binary + ":*" : rest, {}));
    for (const TracedEvent& event : events) names.insert(event.name);
  }
  Listing listing;
  add_entries({names.begin(), names.end()}, "probe", listing);
  return listing;
}

}  // namespace

std::vector<std::string> split_event_list(std::string_view list) {
  const auto count = [](const std::string& text, std::string_view letters) {
    return std::count_if(text.begin(), text.end(),
                         [&](char letter) { return letters.find(letter) != letters.npos; });
  };
  std::vector<std::string> events;
  for (std::string& piece : split_events(list)) {
    if (!events.empty() && count(events.back(), "<(") > count(events.back(), ">)") &&
        events.back().find("operator<") == std::string::npos)
      events.back().append(",").append(piece);
    else
      events.push_back(std::move(piece));
  }
  return events;
}

Result<TracedEvents> find_events(const std::vector<std::string>& names, const Target& target) {
  TracedEvents events;
  std::map<std::string, std::size_t> indices;
  for (const std::string& text : names) {
    RW_ASSIGN(const auto parts, split_terms(text));
    RW_ASSIGN(TracedEvents found, find_places(parts.first, target));
    for (TracedEvent& event : found) {
      event.is_from_glob = found.size() > 1 && is_glob(parts.first);
      RW_TRY(apply_terms(parts.second, event));
      const std::string key = event.origin == Origin::syscall
                                  ? std::to_string(event.number)
                                  : fmt::format("{} {}", event.name, event.offset);
      const std::size_t index = indices.try_emplace(key, events.size()).first->second;
      (index < events.size() ? events[index] : events.emplace_back()) = std::move(event);
    }
  }
  // A recording numbers its events in 16 bits.
  if (constexpr std::size_t kMostEvents = 60'000; events.size() > kMostEvents)
    return usage_error(fmt::format("{} events are too many", events.size()), "Use a narrower glob.");
  return events;
}

Result<Listing> list_events(const std::string& glob) {
  const auto [kind, rest] = split_at_colon(glob);
  Listing listing;
  if (is_kernel_probe(kind) || is_user_probe(kind)) {
    RW_ASSIGN(listing, list_probes(kind, rest));
  } else {
    const std::string pattern = is_glob(glob) ? glob : "*" + glob + "*";
    add_entries(matching(pattern, sampled_event_names()), "sampled", listing);
    add_entries(matching(pattern, syscall_names(false)), "system call", listing);
    if (const auto tracepoints = tracepoint_names())
      add_entries(matching(pattern, *tracepoints), "tracepoint", listing);
    else
      listing.notes.push_back(fmt::format("{}. {}", tracepoints.error().message, tracepoints.error().remedy));
  }
  if (!listing.entries.empty() || !listing.notes.empty()) return listing;
  Error error = unknown_event(glob);
  error.message = "no event matches '" + glob + "'";
  error.is_usage = false;
  return error;
}

}  // namespace rootward::trace
