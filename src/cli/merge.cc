#include <fmt/core.h>

#include <limits>
#include <unordered_map>

#include "analysis/profile_copier.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "formats/recording/recording.h"
#include "os/output_file.h"

namespace rootward {
namespace {

// Shares are of samples by default, which misleads if some stand for more time than others.
class SamplingPeriods {
 public:
  void add(const Sample& sample) {
    if (sample.event >= events_.size()) events_.resize(sample.event + 1);
    events_[sample.event].count += sample.count;
    events_[sample.event].value += static_cast<double>(sample.value);
  }

  void end_input() {
    for (Periods& periods : events_) {
      if (periods.count > 0 && periods.value > 0) {
        periods.shortest = std::min(periods.shortest, periods.value / periods.count);
        periods.longest = std::max(periods.longest, periods.value / periods.count);
      }
      periods.count = periods.value = 0;
    }
  }

  void note_differences(Profile& profile) const {
    constexpr double kSameRate = 1.2;
    for (std::size_t id = 0; id < events_.size(); ++id) {
      const Event& event = profile.events[id];
      const Periods& periods = events_[id];
      if (event.kind == EventKind::sampled && event.unit == Unit::nanoseconds &&
          periods.longest > kSameRate * periods.shortest)
        profile.note(
            fmt::format("The merged inputs sampled {} at different rates, from {:.0f} to {:.0f} Hz. For "
                        "shares of time, use --weight value.",
                        event.name, 1e9 / periods.longest, 1e9 / periods.shortest));
    }
  }

 private:
  struct Periods {
    double count = 0;  // Of the input in hand, like value.
    double value = 0;
    double shortest = std::numeric_limits<double>::infinity();
    double longest = 0;
  };

  std::vector<Periods> events_;
};

class MergedRecording final : public SampleSink {
 public:
  explicit MergedRecording(OutputFile& out)
      : writer(profile, [&out](std::string_view bytes) { out.write(bytes); }) {}

  void add(const Sample& sample) override {
    quality.add(sample, profile.stacks);
    periods.add(sample);
    writer.add(sample);
  }

  Profile profile;
  StackQuality quality;
  SamplingPeriods periods;
  RecordingWriter writer;
};

// A thousand periods of one service have the same few notes.
class SharedNotes {
 public:
  void add(std::string note, const std::string& path) {
    const auto [index, is_new] = indexes_.try_emplace(note, notes_.size());
    if (is_new) notes_.push_back({std::move(note), input_name(path)});
    ++notes_[index->second].files;
  }

  std::vector<std::string> sentences() const {
    constexpr std::size_t kMostNotes = 20;
    std::vector<std::string> told;
    for (const auto& [text, first_file, files] : std::span(notes_).first(std::min(notes_.size(), kMostNotes)))
      told.push_back(
          fmt::format("{}{}: {}", first_file, files > 1 ? fmt::format(" and {} more", files - 1) : "", text));
    if (notes_.size() > kMostNotes)
      told.push_back(fmt::format("The inputs have {} other notes, which 'rootward info FILE' shows.",
                                 notes_.size() - kMostNotes));
    return told;
  }

 private:
  struct Note {
    std::string text;
    std::string first_file;
    std::size_t files = 0;
  };

  std::vector<Note> notes_;
  std::unordered_map<std::string, std::size_t> indexes_;
};

class MergeCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positionals("FILE...", paths_, SIZE_MAX, "Profiles in any formats");
    arguments.text("-o,--output", "OUT", output_, "The recording to write");
    reader_.declare(arguments);
  }

  Result<int> run() override {
    if (paths_.empty() || output_.empty())
      return usage_error("merge takes profiles and a file to write", "rootward merge FILE... -o OUT");
    RW_ASSIGN(OutputFile out, OutputFile::create(output_, paths_, 0600));
    RW_TRY(refuse_terminal(out));
    MergedRecording merged(out);
    ProfileCopier copier(merged.profile, {.inline_frames = reader_.inline_frames()}, merged);
    SharedNotes notes;
    for (const std::string& path : paths_) {
      Profile source;
      copier.start(source);
      RW_TRY(reader_.read(path, source, copier));
      for (std::string& note : std::exchange(source.notes, {})) notes.add(std::move(note), path);
      copier.finish();
      merged.periods.end_input();
    }
    merged.profile.notes = notes.sentences();
    merged.periods.note_differences(merged.profile);
    merged.profile.properties.erase("format");
    merged.profile.properties["merged_files"] = std::to_string(paths_.size());
    merged.writer.finish();
    RW_TRY(out.commit());
    print_summary(merged.profile, merged.quality);
    if (merged.profile.events.size() > 1)
      print_message(
          "note: The inputs have several events, which stay apart; choose one with --event when reading.");
    return 0;
  }

 private:
  std::vector<std::string> paths_;
  std::string output_;
  ProfileReader reader_;
};

const Registration<MergeCommand> kMergeRegistration(
    "merge", "Combine profiles from many runs or hosts into one recording",
    {"rootward merge host*.data -o fleet.data", "rootward merge perf.data --comm nginx -o nginx.data"});

}  // namespace
}  // namespace rootward
