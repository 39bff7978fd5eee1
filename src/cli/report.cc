#include "output/report.h"

#include <algorithm>

#include "base/text.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "cli/table_arguments.h"
#include "output/hot_branches.h"

namespace rootward {
namespace {

Result<> add_sort_keys(const std::string& keys, ReportOptions& options) {
  for (const std::string_view key : split(keys, ',')) {
    if (key == "self" || key == "total")
      options.by_total = key == "total";
    else if (key == "function" || key == "symbol" || key == "sym")
      options.grouping.function = true;
    else if (key == "module" || key == "dso")
      options.grouping.module = true;
    else if (key == "thread" || key == "tid" || key == "pid")  // perf's "pid" is the thread.
      options.grouping.thread = true;
    else if (key == "process" || key == "tgid")
      options.grouping.process = true;
    else if (key == "comm")
      options.grouping.comm = true;
    else
      return Error{"'" + std::string(key) +
                   "' is not one of function, module, thread, process, comm, self and total"};
  }
  return {};
}

class ReportCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    declare_input(arguments, paths_);
    arguments.group("Views");
    arguments.flag("--tree", tree_, "The call tree; with --callers or --callees, from that function");
    arguments.flag("--bottom-up", bottom_up_,
                   "The tree from each function with self weight up to its callers");
    arguments.text("--callers", "NAME", callers_, "What calls a function; FILE:NAME chooses among namesakes");
    arguments.text("--callees", "NAME", callees_, "What a function calls");
    arguments.text("--lines", "NAME", lines_, "The source of a function, FILE:NAME or a file, line by line");
    arguments.flag("-b,--branch-stack", branches_, "The commonest branches, from perf record -b");
    arguments.group("Options");
    arguments.option(
        "-s,--sort", "KEY,...", [this](const std::string& keys) { return add_sort_keys(keys, options_); },
        "Rows by function, module, thread, process or comm; in order of self or total");
    arguments.suggest({"function", "module", "thread", "process", "comm", "self", "total"});
    arguments.text("--source", "DIR", source_, "Look for source files under DIR");
    table_.declare(arguments);
    reader_.declare(arguments);
  }

  Result<int> run() override {
    RW_TRY(check_views());
    if (branches_) reader_.read_branches();
    const std::string path = input_path(paths_);
    Profile profile;
    Tally tally(profile);
    RW_TRY(reader_.read(path, profile, tally));
    note_other_events(profile, tally);
    const Result<> written = write(subject_of(input_name(path), profile, tally, table_.weight));
    print_notes(profile);
    if (!written) return written.error();
    return 0;
  }

 private:
  Result<> check_views() const {
    const bool named[] = {!callers_.empty(), !callees_.empty(), !lines_.empty(), bottom_up_, branches_};
    if (std::count(std::begin(named), std::end(named), true) > 1 || (tree_ && (branches_ || !lines_.empty())))
      return usage_error("these views cannot be shown together",
                         "Choose one of --tree, --bottom-up, --callers, --callees, --lines and -b.");
    return {};
  }

  Result<> write(const ReportSubject& subject) {
    RW_ASSIGN(OutputFile out, OutputFile::create("-"));
    const bool is_tree = tree_ || bottom_up_;
    table_.apply(options_, out, is_tree);
    if (!options_.grouping.has_tasks() && !options_.grouping.module) options_.grouping.function = true;
    const Report report{subject, options_, Terminal::of(out), out};
    const std::string function = callers_ + callees_;
    const Direction direction = bottom_up_ || !callers_.empty() ? Direction::callers : Direction::callees;
    if (branches_ && subject.totals.samples.empty())
      return Error{subject.name + " has no branch records", "Record with perf record -b."};
    if (branches_)
      write_hot_branches(subject.profile, subject.totals.samples, options_.most_rows, options_.json, out);
    else if (is_tree)
      RW_TRY(write_tree(report, function, direction));
    else if (!function.empty())
      RW_TRY(write_neighbours(report, function, direction));
    else if (!lines_.empty())
      RW_TRY(write_lines(report, lines_, source_));
    else
      write_breakdown(report);
    return out.commit();
  }

  std::vector<std::string> paths_;
  bool tree_ = false;
  bool bottom_up_ = false;
  bool branches_ = false;
  std::string callers_;
  std::string callees_;
  std::string lines_;
  std::string source_;
  ReportOptions options_;
  TableArguments table_;
  ProfileReader reader_;
};

const Registration<ReportCommand> kReportRegistration(
    "report", "Show where the time went, by function, caller or source line",
    {"rootward report", "rootward report perf.data --tree --fold-recursion",
     "rootward report --callers malloc", "rootward report --lines parse_file",
     "rootward report --sort comm,module --time 2s,5s"});

}  // namespace
}  // namespace rootward
