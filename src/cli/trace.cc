// rootward trace: system calls, tracepoints and probes, each with its whole stack.
#include <fmt/core.h>

#include "base/text.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/recording.h"
#include "cli/target_arguments.h"
#include "collectors/trace/catalog.h"
#include "record/runs.h"

namespace rootward {
namespace {

class TraceCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    // A bare number is milliseconds, as in perf.
    const auto parse_least = [this](const std::string& text) -> Result<> {
      const std::optional<u64> least = parse_duration(text.ends_with('s') ? text : text + "ms");
      if (!least)
        return Error{"'" + text + "' is not a number of milliseconds", "Write it as 0.5, 20 or 2s."};
      options_.least_duration = *least;
      return {};
    };
    arguments.option("-e,--event", "EVENT,...", events_into(events_),
                     "What to trace (all system calls); see 'rootward list'");
    arguments.flag("-g,--stack", with_stacks_, "Show the whole stack of each event");
    arguments.choice("--call-graph", {"auto", "fp", "dwarf"}, call_graph_, "As in perf; each means --stack");
    arguments.number("--max-stack", "N", max_stack_, "Keep at most N frames, and mark the stack");
    arguments.option("--duration", "MS", parse_least, "Only the calls that take at least this long");
    arguments.flag("--failed,--failure", options_.only_failed, "Only the calls that fail");
    arguments.flag("-s,--summary", as_summary_, "Counts, errors and durations instead of lines");
    arguments.flag("--json", as_json_, "JSON Lines; the command's own output goes to standard error");
    arguments.text("-o,--output", "FILE", path_, "Write a recording, with stacks, instead of lines");
    declare_copy_sizes(arguments, options_.stack_budget, options_.ring_bytes);
    declare_debuginfod(arguments);
    target_.declare(arguments, true);
  }

  Result<int> run() override {
    RW_ASSIGN(Target target, target_.target("trace"));
    if (max_stack_ == 0U)
      return usage_error("--max-stack must be above 0", "Leave it out for stacks of any depth.");
    with_stacks_ = with_stacks_ || !call_graph_.empty() || (max_stack_ && path_.empty());
    const bool prints = path_.empty() || with_stacks_ || as_json_ || as_summary_;
    if (prints && path_ == "-")
      return usage_error("-o - takes standard output, which the lines need", "Name a file with -o.");
    RW_ASSIGN(options_.events,
              trace::find_events(events_.empty() ? std::vector<std::string>{"*"} : events_, target));
    options_.with_text = prints && !as_summary_;
    options_.max_stack = std::min<u64>(max_stack_.value_or(0), ~u32{0});
    for (trace::TracedEvent& event : options_.events) {
      event.shows_stack = options_.with_text && event.with_stack.value_or(with_stacks_);
      event.with_stack = event.shows_stack || !path_.empty();
    }
    target.launch.stdout_to_stderr = as_json_;
    RW_TRY(check_recording_path(path_, target));
    const RunOptions run{.target = target, .warn = print_message, .on_start = announce_open_ended};
    RW_ASSIGN(RunResult result,
              record_hits(run, options_, path_, prints ? std::optional(hit_format()) : std::nullopt));
    if (result.reader_has_gone && path_.empty())
      result.summary.facts.note("Standard output was closed, which ended the trace.");
    print_totals(result.summary, result.hits);
    print_written(path_, result.file_size);
    return result.summary.exit_status;
  }

 private:
  HitFormat hit_format() const {
    if (as_summary_) return as_json_ ? HitFormat::json_summary : HitFormat::summary;
    return as_json_ ? HitFormat::json : HitFormat::lines;
  }

  static void print_totals(const RunSummary& summary, u64 hits) {
    const Profile& facts = summary.facts;
    if (hits > 0 && summary.quality.samples() == hits) return print_summary(facts, summary.quality);
    std::string totals =
        fmt::format("{} event{}, {} lost", with_commas(hits), hits == 1 ? "" : "s", with_commas(facts.lost));
    for (const auto& [name, count] : facts.counters)
      totals += fmt::format(", {} {}", with_commas(count), name);
    print_message(totals);
    print_notes(facts);
  }

  TargetArguments target_;
  trace::TraceOptions options_;
  std::vector<std::string> events_;
  std::string call_graph_;
  std::string path_;
  std::optional<u64> max_stack_;
  bool with_stacks_ = false;
  bool as_summary_ = false;
  bool as_json_ = false;
};

const Registration<TraceCommand> kTraceRegistration(
    "trace", "Trace system calls, tracepoints and probes, each with its whole stack",
    {"rootward trace -e openat --failed --stack -- make", "rootward trace --summary -p 1234 --for 10s",
     "rootward trace -e uprobe:libc:malloc/bytes=arg0/ -o malloc.data -- ./server",
     "rootward trace -e perf_event_open,kprobe:get_callchain_buffers --stack -- perf record -g true"});

}  // namespace
}  // namespace rootward
