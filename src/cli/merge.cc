#include <fmt/core.h>

#include <unordered_map>

#include "analysis/profile_copier.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "formats/recording/recording.h"
#include "os/output_file.h"

namespace rootward {
namespace {

// An input that gives no periods cannot be weighed against one that does.
class MissingPeriods {
 public:
  void add(const Sample& sample) {
    if (sample.event >= events_.size()) events_.resize(sample.event + 1);
    events_[sample.event].count += sample.count;
    events_[sample.event].value += static_cast<double>(sample.value);
  }

  void end_input(const std::string& path) {
    constexpr double kShortestMeanPeriod = 2;
    for (Inputs& inputs : events_) {
      if (inputs.count > 0 && inputs.value >= kShortestMeanPeriod * inputs.count)
        inputs.some_have_periods = true;
      else if (inputs.count > 0)
        inputs.one_without = input_name(path);
      inputs.count = inputs.value = 0;
    }
  }

  void note(Profile& profile) const {
    for (std::size_t id = 0; id < events_.size(); ++id)
      if (const Inputs& inputs = events_[id]; inputs.some_have_periods && !inputs.one_without.empty() &&
                                              profile.events[id].kind == EventKind::sampled)
        profile.note(
            fmt::format("{} gives no periods for {} and other inputs do, so each of its samples weighs as "
                        "one event. Merge its perf.data instead, or text from perf script -F +period.",
                        inputs.one_without, profile.events[id].name));
  }

 private:
  struct Inputs {
    double count = 0;  // Of the input that is being read, like `value`.
    double value = 0;
    bool some_have_periods = false;
    std::string one_without;
  };

  std::vector<Inputs> events_;
};

class MergedRecording final : public SampleSink {
 public:
  explicit MergedRecording(OutputFile& out)
      : writer(profile, [&out](std::string_view bytes) { out.write(bytes); }) {}

  void add(const Sample& sample) override {
    quality.add(sample, profile);
    periods.add(sample);
    writer.add(sample);
  }

  Profile profile;
  StackQuality quality;
  MissingPeriods periods;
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
    merged.profile.properties["merged_files"] = std::to_string(paths_.size());
    ProfileCopier copier(merged.profile, {.inline_frames = reader_.inline_frames(), .name_hosts = true},
                         merged);
    SharedNotes notes;
    for (const std::string& path : paths_) {
      Profile source;
      copier.start(source);
      RW_TRY(reader_.read(path, source, copier));
      for (std::string& note : std::exchange(source.notes, {})) notes.add(std::move(note), path);
      source.properties.erase("format");
      source.properties.erase("merged_files");
      copier.finish();
      merged.periods.end_input(path);
    }
    merged.profile.notes = notes.sentences();
    merged.periods.note(merged.profile);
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
