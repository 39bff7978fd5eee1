// rootward trace: system calls, tracepoints and probes, each with its whole stack.
#include "output/trace.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/recording.h"
#include "cli/target_arguments.h"
#include "collectors/trace/catalog.h"
#include "collectors/trace/tracing.h"

namespace rootward {
namespace {

bool reader_has_gone() {
  pollfd output{STDOUT_FILENO};
  return ::poll(&output, 1, 0) > 0;
}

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
    target_.declare_no_inherit(arguments);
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
    bool shows_stacks = false;
    for (trace::TracedEvent& event : options_.events) {
      event.shows_stack = options_.with_text && event.with_stack.value_or(with_stacks_);
      event.with_stack = event.shows_stack || !path_.empty();
      shows_stacks = shows_stacks || event.shows_stack;
    }
    target.launch.stdout_to_stderr = as_json_;
    RW_TRY(check_recording_path(path_, target));
    return trace({.target = target,
                  .path = path_,
                  .names_at_once = shows_stacks,
                  .walks_stacks = shows_stacks || !path_.empty(),
                  .warn = print_message,
                  .on_start = announce_open_ended},
                 prints);
  }

 private:
  Result<int> trace(const LiveOptions& live, bool prints) {
    RW_ASSIGN(OutputFile out, OutputFile::create("-"));
    RW_ASSIGN(const std::unique_ptr<LiveRun> run, LiveRun::create(live));
    const std::unique_ptr<trace::HitListener> printer =
        !prints       ? nullptr
        : as_summary_ ? trace::make_summary_printer(out, as_json_)
        : as_json_    ? trace::make_json_printer(run->profile(), out)
                      : trace::make_line_printer(run->profile(), out);
    RW_ASSIGN(const auto tracing, trace::Tracing::add_to(*run, std::move(options_), printer.get()));
    if (printer)
      run->after_batch = [&] {
        printer->on_pause();
        out.flush();
        if (live.path.empty() && reader_has_gone()) run->session().stop();
      };
    RW_ASSIGN(const int status, run->run());
    if (!reader_has_gone())
      RW_TRY(out.commit());
    else if (live.path.empty())
      run->profile().note("Standard output was closed, which ends a trace, and a launched command with it.");
    print_totals(*run, tracing->hits());
    return status;
  }

  void print_totals(LiveRun& run, u64 hits) const {
    const Profile& profile = run.profile();
    if (hits > 0 && run.quality().samples() == hits) {
      print_summary(profile, run.quality());
    } else {
      std::string totals = fmt::format("{} event{}, {} lost", with_commas(hits), hits == 1 ? "" : "s",
                                       with_commas(profile.lost));
      for (const auto& [name, count] : profile.counters)
        totals += fmt::format(", {} {}", with_commas(count), name);
      print_message(totals);
      print_notes(profile);
    }
    if (!path_.empty() && path_ != "-")
      print_message(fmt::format("wrote {} ({})", path_, format_size(run.bytes_written())));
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
