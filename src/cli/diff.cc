#include <cmath>

#include "cli/console.h"
#include "cli/reading.h"
#include "cli/table_arguments.h"
#include "output/difference.h"
#include "output/flame.h"

namespace rootward {
namespace {

// One input, added up for the table, and if asked kept for a flame graph too.
struct DiffSide final : SampleSink {
  DiffSide(const std::string& path, bool for_picture)
      : input(input_name(path)), tally(input.profile), is_drawn(for_picture) {}

  void add(const Sample& sample) override {
    tally.add(sample);
    if (is_drawn) input.add(sample);
  }

  void weigh_by_period(const MeanPeriods& periods) override {
    tally.weigh_by_period(periods);
    input.weigh_by_period(periods);
  }

  ReportSubject subject(std::optional<Weight> weight) const {
    return subject_of(input.name, input.profile, tally, weight);
  }

  void show(EventId event) {
    tally.put_first(event);
    input.keep_only(event);
  }

  void print_notes() {
    note_other_events(input.profile, tally);
    for (const std::string& note : input.profile.notes) print_message("note: " + input.name + ": " + note);
    if (is_drawn) print_message(input.name + ": " + tally.quality().shares());
  }

  FlameInput input;
  Tally tally;
  bool is_drawn;
};

// Without modifiers such as :u. A traced event's colon is part of its name.
std::string_view plain_name(const Event& event) {
  return std::string_view(event.name)
      .substr(0, event.kind == EventKind::traced ? event.name.size() : event.name.find(':'));
}

// The two may list their events in different orders.
void show_first_common_event(DiffSide& before, DiffSide& after) {
  const std::vector<Event>& events = before.input.profile.events;
  const std::vector<Event>& others = after.input.profile.events;
  for (const bool exactly : {true, false})
    for (std::size_t event = 0; event < events.size(); ++event)
      for (std::size_t other = 0; other < others.size() && !before.tally.of(event).samples.empty(); ++other) {
        const bool is_same = exactly ? events[event].name == others[other].name
                                     : plain_name(events[event]) == plain_name(others[other]);
        if (!is_same || after.tally.of(other).samples.empty()) continue;
        before.show(event);
        return after.show(other);
      }
}

// Whether values are periods, and not just counts again as in folded stacks.
bool has_periods(const ReportSubject& subject) {
  return subject.totals.value != 0 &&
         (subject.event.unit != Unit::count || std::abs(subject.totals.value - subject.totals.count) >
                                                   static_cast<double>(subject.totals.samples.size()));
}

// Values compare runs that were sampled at different rates, if they measure the same thing.
bool values_compare(const ReportSubject& before, const ReportSubject& after) {
  return has_periods(before) && has_periods(after) && before.event.unit == after.event.unit &&
         (before.event.unit != Unit::count || plain_name(before.event) == plain_name(after.event));
}

class DiffCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positionals("BEFORE AFTER", paths_, 2, "Any two profiles");
    arguments.text("-o,--output", "OUT", output_,
                   "Draw a flame graph (.html, .svg), or write the table there");
    arguments.flag("--shares,--normalize", shares_, "Compare shares of each run, not absolute weights");
    arguments.choice("-s,--sort", {"self", "total"}, order_, "The change to rank by (default: self)");
    arguments.text("--title", "TEXT", title_, "The flame graph's title");
    table_.declare(arguments);
    reader_.declare(arguments);
  }

  Result<int> run() override {
    if (paths_.size() != 2) return usage_error("diff takes two profiles", "rootward diff BEFORE AFTER");
    if (paths_[0] == "-" && paths_[1] == "-") return usage_error("only one profile can be standard input");
    RW_ASSIGN(OutputFile out, OutputFile::create(output_, paths_));
    const bool is_drawn =
        output_.ends_with(".html") || output_.ends_with(".htm") || output_.ends_with(".svg");
    DiffSide before(paths_[0], is_drawn);
    DiffSide after(paths_[1], is_drawn);
    RW_TRY(reader_.read(paths_[0], before.input.profile, before));
    RW_TRY(reader_.read(paths_[1], after.input.profile, after));
    show_first_common_event(before, after);
    before.print_notes();
    after.print_notes();
    RW_ASSIGN(const Weight weight, choose_weight(before.subject({}), after.subject({})));
    const ReportSubject first = before.subject(weight);
    const ReportSubject second = after.subject(weight);
    if (is_drawn) {
      if (shares_ && first.total() != 0) before.input.scale = second.total() / first.total();
      write_flame_diff(before.input, after.input,
                       {flame_format_for(output_), title_, weight == Weight::value}, out);
    } else {
      ReportOptions options{.by_total = order_ == "total"};
      table_.apply(options, out);
      write_difference(first, {second, options, Terminal::of(out), out}, shares_);
    }
    RW_TRY(out.commit());
    if (output_ != "-") print_message("wrote " + output_);
    return 0;
  }

 private:
  Result<Weight> choose_weight(const ReportSubject& before, const ReportSubject& after) const {
    if (table_.weight == Weight::value && before.event.unit != after.event.unit && !shares_)
      return Error{
          "the values of " + before.event.name + " and " + after.event.name + " are in different units",
          "Choose one event with --event, or compare with --shares or --weight count."};
    if (table_.weight) return *table_.weight;
    if (values_compare(before, after)) return Weight::value;
    if (!shares_ && before.totals.count != 0 && after.totals.count != 0 &&
        (has_periods(before) || has_periods(after)))
      print_message(
          "note: The two profiles have no unit in common, so their counts are compared; see --shares.");
    return Weight::count;
  }

  std::vector<std::string> paths_;
  std::string output_ = "-";
  std::string order_;
  std::string title_;
  bool shares_ = false;
  TableArguments table_;
  ProfileReader reader_;
};

const Registration<DiffCommand> kDiffRegistration("diff", "Show what changed between two profiles",
                                                  {"rootward diff rootward.data.old rootward.data",
                                                   "rootward diff before.data after.data -o diff.html",
                                                   "rootward diff short.folded long.folded --shares"});

}  // namespace
}  // namespace rootward
