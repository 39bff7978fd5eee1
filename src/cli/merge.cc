#include "analysis/profile_copier.h"
#include "base/output_file.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "formats/recording/recording.h"

namespace rootward {
namespace {

class MergedRecording final : public SampleSink {
 public:
  explicit MergedRecording(OutputFile& out)
      : writer(profile, [&out](std::string_view bytes) { out.write(bytes); }) {}

  void add(const Sample& sample) override {
    quality.add(sample, profile.stacks);
    writer.add(sample);
  }

  Profile profile;
  StackQuality quality;
  RecordingWriter writer;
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
    for (const std::string& path : paths_) {
      Profile source;
      copier.start(source);
      RW_TRY(reader_.read(path, source, copier));
      for (std::string& note : source.notes) note.insert(0, input_name(path) + ": ");
      copier.finish();
    }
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
