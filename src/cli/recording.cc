#include "cli/recording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/text.h"
#include "cli/console.h"
#include "cli/hardware_trace.h"
#include "cli/target_arguments.h"
#include "collectors/trace/catalog.h"
#include "record/runs.h"

namespace rootward {
namespace {

Result<> parse_call_graph(const std::string& text, SamplingOptions& options) {
  const std::string mode = text.substr(0, text.find(','));
  const std::pair<const char*, CallGraph> modes[] = {{"auto", CallGraph::automatic},
                                                     {"fp", CallGraph::frame_pointers},
                                                     {"dwarf", CallGraph::dump},
                                                     {"lbr", CallGraph::lbr},
                                                     {"ptrace", CallGraph::ptrace}};
  for (const auto& [name, call_graph] : modes) {
    if (mode != name) continue;
    options.call_graph = call_graph;
    if (mode == text) return {};
    const u64 number = parse_size(text.substr(mode.size() + 1)).value_or(0);
    if (call_graph == CallGraph::frame_pointers && number > 0) {
      options.max_stack = number;
      return {};
    }
    if (call_graph != CallGraph::dump) break;
    if (number == 0 || number > 64 << 10)
      return Error{"the kernel's dump holds 8 to 65,528 bytes",
                   "Leave out --call-graph to copy whole stacks."};
    options.dump_bytes = std::min<u64>((number + 7) / 8 * 8, kLargestDump);
    return {};
  }
  return Error{"'" + text + "' is not one of auto, fp, dwarf[,SIZE], lbr and ptrace"};
}

Result<> check_sampling(const SamplingOptions& options) {
  if (options.frequency && options.period)
    return usage_error("-F and -c both set the rate", "Give one of them.");
  if (options.frequency == 0U || options.period == 0U)
    return usage_error("the rate must be above 0", "Try -F 999.");
  if (options.max_stack == 0U)
    return usage_error("--max-stack must be above 0", "Leave it out for stacks of any depth.");
  if (options.raise_limit && options.call_graph != CallGraph::frame_pointers)
    return usage_error("--raise-limit is for --call-graph fp",
                       "Leave it out: the other modes have no limit to raise.");
  return {};
}

Arguments::Parse size_into(u64& target, u64 least, u64 most) {
  return [&target, least, most](const std::string& text) -> Result<> {
    target = parse_size(text).value_or(0);
    if (target >= least && target <= most) return {};
    return Error{
        fmt::format("'{}' is not a size from {} to {}", text, format_size(least), format_size(most))};
  };
}

// Keys are those that Prometheus, and so Parca and Pyroscope, accept.
Arguments::Parse label_into(Labels& labels) {
  return [&labels](const std::string& text) -> Result<> {
    const std::string key = text.substr(0, text.find('='));
    const auto is_allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
    if (key.size() + 1 >= text.size())
      return Error{"'" + text + "' is not KEY=VALUE", "Write it as service=api."};
    if (key.empty() || std::isdigit(static_cast<unsigned char>(key[0])) != 0 ||
        !std::all_of(key.begin(), key.end(), is_allowed))
      return Error{"'" + key + "' is not a label's key",
                   "Use letters, digits and _, and do not start with a digit."};
    if (key == "comm" || key == "pid" || key == "tid" || key == "stack")
      return Error{"every sample has the label '" + key + "' already", "Choose another key."};
    if (!labels.emplace(key, text.substr(key.size() + 1)).second)
      return Error{"the label '" + key + "' is given twice", "Give each key once."};
    return {};
  };
}

// One line a period, for a service's log. A note is told when it first holds.
RotatingSink::Announce announce_periods() {
  return [told = std::set<std::string>()](const std::string& path, const Profile& facts,
                                          const StackQuality& quality) mutable {
    print_message("wrote " + path + ": " + summary_line(facts, quality));
    constexpr std::size_t kMostRemembered = 1000;
    if (told.size() > kMostRemembered) told.clear();
    for (const std::string& note : facts.notes)
      if (told.insert(note).second) print_message("note: " + note);
  };
}

}  // namespace

Arguments::Parse events_into(std::vector<std::string>& events) {
  return [&events](const std::string& list) -> Result<> {
    const std::vector<std::string> named = trace::split_event_list(list);
    if (named.empty()) return Error{"no event was given", "'rootward list' shows them."};
    events.insert(events.end(), named.begin(), named.end());
    return {};
  };
}

void declare_copy_sizes(Arguments& arguments, u64& stack_budget, u64& ring_bytes) {
  arguments.option("--stack-budget", "SIZE", size_into(stack_budget, 4096, kLargestStackBudget),
                   "The most bytes of stack to copy for a sample (8M)");
  arguments.option("--buffer", "SIZE", size_into(ring_bytes, 1 << 20, kLargestTraceRing),
                   "Room for what waits to be read (32M of samples, 64M of traced events)");
}

struct RecordingArguments::State {
  TargetArguments target;
  SamplingOptions sampling;
  Labels labels;
  std::string recording_option;
  bool off_cpu = false;
  bool perf_g = false;
};

RecordingArguments::RecordingArguments() : state_(std::make_unique<State>()) {}
RecordingArguments::~RecordingArguments() = default;

void RecordingArguments::declare(Arguments& arguments, bool dashes_optional) {
  SamplingOptions& sampling = state_->sampling;
  const auto parse_frequency = [&sampling](const std::string& text) -> Result<> {
    sampling.frequency = text == "max" ? KernelSettings::read().max_sample_rate : parse_unsigned(text);
    if (!sampling.frequency) return Error{"'" + text + "' is not a whole number"};
    return {};
  };
  const auto parse_share = [&sampling](const std::string& text) -> Result<> {
    sampling.copy_share = parse_unsigned(text.substr(0, text.find('%'))).value_or(0);
    if (sampling.copy_share == 0 || sampling.copy_share > 100)
      return Error{"'" + text + "' is not a percentage from 1 to 100"};
    return {};
  };
  state_->target.declare(arguments, dashes_optional, &state_->recording_option);
  arguments.group("Sampling");
  arguments.option("-e,--event", "EVENT,...", events_into(sampling.events),
                   "What to sample (cpu-clock) or trace; see 'rootward list'");
  arguments.name_given_in(&state_->recording_option);
  arguments.flag("--off-cpu", state_->off_cpu, "Also record where threads wait, and for how long");
  arguments.option("-F,--freq", "HZ", parse_frequency, "Samples a second (999; 99 through ptrace)");
  arguments.number("-c,--count", "N", sampling.period, "One sample every N events");
  arguments.option(
      "--call-graph", "MODE",
      [&sampling](const std::string& text) { return parse_call_graph(text, sampling); },
      "auto (whole stacks), ptrace, or the kernel's fp, dwarf[,SIZE] or lbr");
  arguments.suggest({"auto", "fp", "dwarf", "lbr", "ptrace"});
  arguments.flag("-g", state_->perf_g, "Accepted as in perf; stacks are always recorded");
  arguments.number("--max-stack", "N", sampling.max_stack, "Keep at most N frames, and mark the stack");
  arguments.flag("--raise-limit", sampling.raise_limit,
                 "With fp: raise kernel.perf_event_max_stack for this run");
  declare_copy_sizes(arguments, sampling.stack_budget, sampling.ring_bytes);
  arguments.option("--copy-share", "PERCENT", parse_share,
                   "Sample deep stacks less often past this share of time (5)");
  arguments.option("--label", "KEY=VALUE", label_into(state_->labels),
                   "Mark the recording, as in service=api; may be repeated");
  arguments.name_given_in(nullptr);
}

const std::string& RecordingArguments::recording_option() const { return state_->recording_option; }

bool RecordingArguments::has_target() const { return state_->target.is_given(); }

bool RecordingArguments::names_processes() const { return !state_->target.unchecked().names.empty(); }

std::vector<u64> RecordingArguments::pids() const {
  const std::vector<i32>& ids = state_->target.unchecked().pids;
  return {ids.begin(), ids.end()};
}

std::vector<u64> RecordingArguments::tids() const {
  const std::vector<i32>& ids = state_->target.unchecked().tids;
  return {ids.begin(), ids.end()};
}

const std::vector<std::string>& RecordingArguments::events() const { return state_->sampling.events; }

Result<int> RecordingArguments::record(const Output& output) const {
  const auto& [path, rotation, inline_frames, stdout_is_taken] = output;
  RW_ASSIGN(Target target, state_->target.target("record"));
  target.launch.stdout_to_stderr = stdout_is_taken;
  if (!rotation) RW_TRY(check_recording_path(path, target));
  if (names_hardware_trace(state_->sampling.events)) {
    if (rotation || !state_->labels.empty())
      return usage_error("--rotate and --label do not go with a hardware trace", "Record it in one piece.");
    return record_hardware_trace_command(target, state_->sampling.events, path);
  }
  RW_TRY(check_sampling(state_->sampling));
  const RunOptions run{
      target, {.inline_frames = inline_frames}, state_->labels, print_message, announce_open_ended};
  RW_ASSIGN(const RunResult result,
            record_profile(run, {state_->sampling, state_->off_cpu, path, rotation, announce_periods()}));
  if (!rotation) {
    print_summary(result.summary.facts, result.summary.quality);
    print_written(path, result.file_size);
  }
  return result.summary.exit_status;
}

}  // namespace rootward
