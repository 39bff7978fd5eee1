#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "cli/table_arguments.h"
#include "formats/perf/write_profile.h"
#include "formats/pprof/pprof.h"
#include "model/mean_periods.h"
#include "output/chrome.h"
#include "output/exports.h"
#include "output/exports/omissions.h"
#include "output/exports/timeline.h"
#include "output/folded.h"

namespace rootward {
namespace {

// Adds samples up, and keeps each one too for the formats that have a timeline.
struct ExportSink final : SampleSink {
  ExportSink(const Profile& profile, bool keep) : tally(profile), keeps_samples(keep) {}

  void add(const Sample& sample) override { add_all({&sample, 1}); }

  void add_all(std::span<const Sample> added) override {
    tally.add_all(added);
    if (keeps_samples) samples.insert(samples.end(), added.begin(), added.end());
  }

  // Formats that hold periods beside counts need no correction, so the command decides.
  void weigh_by_period(const MeanPeriods& measured) override { periods = measured; }

  // A weighted count has more decimals than mean anything.
  void weigh(std::span<Sample> chosen) const {
    constexpr double kSteps = 1000;
    for (Sample& sample : chosen) {
      if (periods.of(sample.event) == 0) continue;
      sample.count = periods.weighted_count(sample.event, sample.count, static_cast<double>(sample.value));
      if (sample.count >= 1 / kSteps) sample.count = std::rint(sample.count * kSteps) / kSteps;
    }
  }

  Tally tally;
  MeanPeriods periods;
  bool keeps_samples;
  std::vector<Sample> samples;
};

bool is_sampled(const Sample& sample) { return sample.end != StackEnd::not_sampled; }

void note_deep_stacks(Profile& profile, u64 count) {
  if (count == 0) return;
  profile.note("speedscope may fail to load this file, as it has stacks of over " +
               with_commas(kSpeedscopeDepth) + " frames (" + with_commas(count) +
               " of them). --fold-recursion shortens them, and rootward flame draws them whole.");
}

void note_rounding(Profile& profile, std::span<const Sample> samples) {
  if (std::any_of(samples.begin(), samples.end(), [](const Sample& sample) {
        return is_sampled(sample) && sample.count != std::rint(sample.count);
      }))
    profile.note(
        "This format holds whole counts, so fractional weights were rounded. Folded stacks keep them.");
}

class ExportCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    declare_input(arguments, paths_);
    arguments.choice("--format", {"folded", "pprof", "speedscope", "firefox", "chrome", "perf", "script"},
                     format_, "The format to write");
    arguments.text("-o,--output", "OUT", output_, "Where to write (default: standard output)");
    declare_weight(arguments, weight_, "Weigh by samples, or by the event's own quantity");
    arguments.flag("--annotate", annotate_, "Mark kernel, JIT and inlined frames in folded stacks");
    reader_.declare(arguments);
  }

  Result<int> run() override {
    if (format_.empty())
      return usage_error("export needs a format",
                         "Add --format folded|pprof|speedscope|firefox|chrome|perf|script.");
    const std::string path = input_path(paths_);
    RW_ASSIGN(OutputFile out, OutputFile::create(output_, {path}));
    if (format_ == "pprof" || format_ == "perf") RW_TRY(refuse_terminal(out));
    Profile profile;
    ExportSink sink(profile, format_ != "folded" && format_ != "pprof");
    RW_TRY(reader_.read(path, profile, sink));
    note_unused_options(profile);
    if (sink.keeps_samples) arrange_timeline(profile, sink);
    const bool has_all_events = format_ == "perf" || format_ == "script";
    if (has_all_events)
      RW_TRY(write_all_events(profile, sink.samples, out));
    else
      write_one_event(input_name(path), profile, sink, out);
    RW_TRY(out.commit());
    print_summary(profile,
                  has_all_events ? sink.tally.quality() : sink.tally.of(sink.tally.first_event()).quality);
    return 0;
  }

 private:
  void note_unused_options(Profile& profile) const {
    if (annotate_ && format_ != "folded")
      profile.note("--annotate changed nothing: it is for folded stacks.");
    if (weight_ && format_ != "folded" && format_ != "speedscope" && format_ != "firefox")
      profile.note("--weight changed nothing: it is for the folded, speedscope and firefox formats.");
  }

  void arrange_timeline(Profile& profile, ExportSink& sink) const {
    exports::renumber_threads_of_other_hosts(profile);
    exports::date_unsampled_time(sink.samples, sink.tally.first_time());
    if (format_ == "chrome") {
      exports::give_parked_tasks_own_tracks(profile, sink.samples);
      return exports::give_unsampled_time_own_tracks(profile, sink.samples);
    }
    std::stable_sort(sink.samples.begin(), sink.samples.end(),
                     [](auto& a, auto& b) { return a.time < b.time; });
  }

  Result<> write_all_events(Profile& profile, std::span<const Sample> samples, OutputFile& out) const {
    exports::note_omissions(format_, annotate_, samples, profile);
    if (format_ == "perf") {
      RW_ASSIGN(const perf::WriteSummary summary, perf::write_perf_data(profile, samples, out, output_));
      for (const std::string& note : summary.notes) profile.note(note);
      note_rounding(profile, samples);
      return {};
    }
    write_script(profile, samples, out);
    if (std::any_of(samples.begin(), samples.end(),
                    [](const Sample& sample) { return is_sampled(sample) && sample.count != 1; }))
      profile.note(
          "Some samples stand for several. Each is written once, with all of its weight as its period.");
    return {};
  }

  void write_one_event(const std::string& name, Profile& profile, ExportSink& sink, OutputFile& out) const {
    const Tally& tally = sink.tally;
    note_other_events(profile, tally);
    std::erase_if(sink.samples,
                  [event = tally.first_event()](const Sample& sample) { return sample.event != event; });
    const ReportSubject subject = subject_of(name, profile, tally, weight_);
    const auto command = profile.properties.find("command");
    const std::string& title = command != profile.properties.end() ? command->second : name;
    exports::note_omissions(format_, annotate_, subject.totals.samples, profile);
    if (format_ == "pprof") note_rounding(profile, subject.totals.samples);
    if (format_ == "folded")
      sink.samples.assign(subject.totals.samples.begin(), subject.totals.samples.end());
    sink.weigh(sink.samples);
    if (format_ == "folded")
      write_folded(profile, sink.samples, weight_.value_or(Weight::count), annotate_, out);
    else if (format_ == "pprof")
      write_pprof(profile, subject.totals.samples, {.duration = tally.last_time() - tally.first_time()}, out);
    else if (format_ == "speedscope")
      note_deep_stacks(profile, write_speedscope(profile, sink.samples, subject.weight, title, out));
    else if (format_ == "firefox")
      write_firefox(profile, sink.samples, subject.weight, title, out);
    else
      write_chrome_trace(profile, sink.samples, out);
  }

  std::vector<std::string> paths_;
  std::string format_;
  std::string output_ = "-";
  std::optional<Weight> weight_;
  bool annotate_ = false;
  ProfileReader reader_;
};

const Registration<ExportCommand> kExportRegistration(
    "export", "Write a profile in another tool's format",
    {"rootward export --format folded > out.folded", "rootward export perf.data --format pprof -o cpu.pb.gz",
     "rootward export --format firefox -o profile.json"});

}  // namespace
}  // namespace rootward
