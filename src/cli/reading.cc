#include "cli/reading.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "analysis/filter.h"
#include "analysis/label_filter.h"
#include "analysis/profile_copier.h"
#include "base/text.h"
#include "calls/itrace.h"
#include "cli/downloads.h"
#include "cli/progress.h"
#include "input/read_profile.h"
#include "model/labels.h"
#include "model/mean_periods.h"
#include "model/sample_batch.h"

namespace rootward {
namespace {

class PeriodMeter final : public SampleSink {
 public:
  PeriodMeter(const Profile& profile, bool has_periods, SampleSink& next)
      : profile_(profile), has_periods_(has_periods), next_(next) {}

  void add(const Sample& sample) override { add_all({&sample, 1}); }

  void add_all(std::span<const Sample> samples) override {
    if (has_periods_) periods_.add_all(samples, profile_.events);
    next_.add_all(samples);
  }

  void finish() { next_.weigh_by_period(periods_); }

 private:
  const Profile& profile_;
  bool has_periods_;
  SampleSink& next_;
  MeanPeriods periods_;
};

Arguments::Parse id_list_into(std::vector<u64>& ids) {
  return [&ids](const std::string& list) -> Result<> {
    for (const std::string_view word : split(list, ',')) {
      const auto id = parse_unsigned(trim(word));
      if (!id) return Error{"'" + std::string(word) + "' is not a number"};
      ids.push_back(*id);
    }
    return {};
  };
}

Arguments::Parse pattern_into(std::vector<Pattern>& patterns, std::size_t most) {
  return [&patterns, most](const std::string& text) -> Result<> {
    if (patterns.size() == most) return Error{fmt::format("it may be given at most {} times", most)};
    RW_ASSIGN(Pattern pattern, Pattern::compile(text));
    patterns.push_back(std::move(pattern));
    return {};
  };
}

// "a, b, c and 4 more".
std::string name_list(std::vector<std::string> names) {
  constexpr std::size_t kMost = 12;
  std::vector<std::string> distinct;
  std::string list;
  for (std::string& name : names) {
    if (std::find(distinct.begin(), distinct.end(), name) != distinct.end()) continue;
    if (distinct.size() == kMost) return list + " and more";
    list += (list.empty() ? "" : ", ") + name;
    distinct.push_back(std::move(name));
  }
  return list;
}

std::string threads_of(const Profile& profile) {
  std::vector<std::string> names;
  for (ThreadId id = 0; id < profile.threads.size(); ++id) {
    const Thread& thread = profile.threads[id];
    std::string name = thread.comm;
    if (thread.pid >= 0) name += fmt::format(" {}/{}", thread.pid, thread.tid);
    if (thread.pid < 0 && thread.tid >= 0) name += fmt::format(" {}", thread.tid);
    if (!name.empty()) names.emplace_back(trim(name));
  }
  return names.empty() ? " The input does not name its threads."
                       : " Its threads are " + name_list(names) + ".";
}

std::string why_nothing_is_left(const Filters& filters, const SampleFilter& filter, const Profile& profile) {
  if (filter.seen() == 0) {
    if (profile.lost > 0) return "The input has no samples: all of them were lost while recording.";
    if (!profile.notes.empty()) return "The input has no samples.";
    return "The input has no samples: the program ended before the first one was due, never ran on a CPU, "
           "or never caused the event.";
  }
  std::string reason = "The filters leave none of the input's samples.";
  if (!filters.pids.empty() || !filters.tids.empty() || !filters.comms.empty()) reason += threads_of(profile);
  if (filters.time && filter.last_time() == 0) reason += " They have no times.";
  if (filters.time && filter.last_time() != 0)
    reason += fmt::format(
        " Their times run from {:.6f} to {:.6f}; give times from the start with a unit, as in 1s,2s.",
        static_cast<double>(filter.first_time()) / 1e9, static_cast<double>(filter.last_time()) / 1e9);
  return reason;
}

Result<> check_event(const std::string& wanted, const std::string& path, const Profile& profile) {
  std::vector<std::string> names;
  for (const Event& event : profile.events) {
    if (names_event(wanted, event)) return {};
    names.push_back(event.name);
  }
  if (wanted.empty() || names.empty()) return {};
  return Error{path + " has no event '" + wanted + "'", "Its events are " + name_list(names) + "."};
}

}  // namespace

void declare_input(Arguments& arguments, std::vector<std::string>& paths) {
  arguments.positionals("FILE", paths, 1, "Any profile, or - for standard input (default: rootward.data)");
}

std::string input_name(const std::string& path) { return path == "-" ? "standard input" : path; }

Result<> refuse_terminal(const OutputFile& out) {
  if (out.is_terminal())
    return usage_error("this format is binary, and the output is a terminal", "Name a file with -o.");
  return {};
}

std::string input_path(const std::vector<std::string>& paths) {
  return paths.empty() ? kDefaultRecording : paths.front();
}

void note_other_events(Profile& profile, const Tally& tally) {
  const EventId shown = tally.first_event();
  std::vector<std::string> others;
  for (std::size_t event = 0; event < profile.events.size(); ++event)
    if (!tally.of(event).samples.empty() && event != shown) others.push_back(profile.events[event].name);
  if (others.empty()) return;
  profile.note("This shows " + profile.events[shown].name + ". The input also has " + name_list(others) +
               "; choose with --event.");
}

struct ProfileReader::State {
  Result<> read_filtered(const std::string& path, Profile& profile, SampleSink& sink) const;

  Filters filters;
  LabelConditions where;
  ReadOptions options;
  bool no_inline = false;
  bool fold_recursion = false;
};

ProfileReader::ProfileReader() : state_(std::make_unique<State>()) {}
ProfileReader::~ProfileReader() = default;

void ProfileReader::declare(Arguments& arguments, bool can_record) {
  Filters& filters = state_->filters;
  const auto parse_comms = [&filters](const std::string& list) -> Result<> {
    // A thread's name may itself have a comma.
    filters.comms.push_back(list);
    for (const std::string_view comm : split(list, ',')) filters.comms.emplace_back(comm);
    return {};
  };
  const auto parse_time = [&filters](const std::string& text) -> Result<> {
    RW_ASSIGN(filters.time, TimeRange::parse(text));
    return {};
  };
  arguments.group("Filters");
  if (!can_record) {
    arguments.option("--pid", "PID,...", id_list_into(filters.pids), "Only these processes");
    arguments.option("--tid", "TID,...", id_list_into(filters.tids), "Only these threads");
    arguments.text("-e,--event", "NAME", filters.event, "Only this event");
  }
  arguments.option("--comm,--comms", "NAME,...", parse_comms, "Only threads with these names");
  arguments.option("--time", "START,END", parse_time, "Only this span: 8123.5,8124 or 2s,2500ms or 10%,20%");
  arguments.option("--focus", "REGEX", pattern_into(filters.focus, SampleFilter::kMostFocusPatterns),
                   "Only stacks that have a matching function");
  arguments.option("--ignore", "REGEX", pattern_into(filters.ignore, ~std::size_t{0}),
                   "Leave out stacks that have a matching function");
  const auto parse_where = [this](const std::string& text) {
    return add_label_condition(text, state_->where);
  };
  arguments.option("--where", "KEY=VALUE", parse_where, "Only samples with this label");
  arguments.flag("--fold-recursion", state_->fold_recursion, "Collapse direct and mutual recursion");

  ReadOptions& options = state_->options;
  arguments.group("Reading");
  arguments.flag("--no-inline", state_->no_inline, "Count inlined functions as part of their callers");
  arguments.text("--symfs", "DIR", options.symbols.search.symfs,
                 "Look for a perf.data file's binaries under DIR");
  arguments.text("--kallsyms", "FILE", options.symbols.kallsyms, "The recorded kernel's symbols");
  const auto parse_itrace = [&options](const std::string& text) -> Result<> {
    RW_TRY(calls::parse_itrace(text));
    options.branches.itrace = text;
    return {};
  };
  arguments.option("--itrace", "OPTIONS", parse_itrace, "How to decode a hardware trace, as in perf");
  arguments.flag("--stitch-lbr", options.branches.stitch_lbr, "Join LBR call stacks beyond their depth");
  if (!can_record) declare_debuginfod(arguments);
  arguments.group("Options");
}

void ProfileReader::select(const std::vector<u64>& pids, const std::vector<u64>& tids,
                           const std::string& event) {
  state_->filters.pids = pids;
  state_->filters.tids = tids;
  state_->filters.event = event;
}

void ProfileReader::read_branches() { state_->options.branches.branch_stack = true; }

bool ProfileReader::inline_frames() const { return !state_->no_inline; }

Result<> ProfileReader::State::read_filtered(const std::string& path, Profile& profile,
                                             SampleSink& sink) const {
  const std::string name = input_name(path);
  if (path == "-" && ::isatty(STDIN_FILENO) != 0)
    return usage_error("standard input is a terminal", "Name a file, or pipe a profile in.");
  if (path == kDefaultRecording && ::access(kDefaultRecording, F_OK) != 0)
    return Error{"there is no " + path + " here",
                 ::access("perf.data", F_OK) == 0 ? "Name the file to read, such as perf.data."
                                                  : "Name a file, or make one: rootward record -- COMMAND"};
  Progress progress(name);
  ReadOptions chosen = options;
  chosen.symbols.inline_frames = !no_inline;
  chosen.on_progress = [&progress](u64 done, u64 total) { progress.update(done, total); };
  Filters applied = filters;
  applied.inline_frames = !no_inline;
  LabelFilter labelled(where, profile, sink);
  SampleFilter filter(applied, profile, labelled);
  RW_TRY(read_profile(path, chosen, profile, filter));
  filter.finish();
  RW_TRY(check_event(filters.event, name, profile));
  if (labelled.kept() == 0)
    profile.note(why_nothing_is_left(filters, filter, profile) + labelled.describe_values_seen());
  // The labels that are left are those of the samples that are.
  if (!where.empty())
    std::erase_if(profile.properties, [](const auto& each) { return each.first.starts_with(kLabelPrefix); });
  return {};
}

Result<> ProfileReader::read(const std::string& path, Profile& profile, SampleSink& sink) const {
  // The value of a branch is whether it was mispredicted.
  PeriodMeter meter(profile, !state_->options.branches.branch_stack, sink);
  SampleBatch batch(meter);
  if (!state_->fold_recursion) {
    RW_TRY(state_->read_filtered(path, profile, batch));
    batch.flush();
    meter.finish();
    if (state_->no_inline) drop_inline_frames(profile.frames);
    return {};
  }
  // A reader counts on being alone in adding to its profile, so the folded stacks go in another.
  Profile source;
  ProfileCopier copier(profile, {.inline_frames = inline_frames(), .fold_recursion = true}, batch);
  copier.start(source);
  RW_TRY(state_->read_filtered(path, source, copier));
  batch.flush();
  copier.finish();
  meter.finish();
  return {};
}

}  // namespace rootward
