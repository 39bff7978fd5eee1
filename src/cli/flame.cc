// rootward flame: draws a profile, or records one and draws it.
#include "output/flame.h"

#include <unistd.h>

#include <cerrno>

#include "binary/mapped_file.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/reading.h"
#include "cli/recording.h"
#include "sinks/recording_file.h"

namespace rootward {
namespace {

class FlameCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    declare_input(arguments, files_);
    arguments.text("-o,--output", "OUT", output_, "The page (flame.html), or a picture if it ends in .svg");
    arguments.text("--title", "TEXT", title_, "The heading (the recorded command)");
    arguments.choice("--weight", {"count", "value"}, weight_,
                     "Widths by samples, or by the event's own quantity");
    arguments.flag("--expand-recursion", expand_recursion_, "Draw every frame of a recursion");
    declare_debuginfod(arguments);
    reader_.declare(arguments, /*can_record=*/true);
    recording_.declare(arguments, /*dashes_optional=*/false);
  }

  Result<int> run() override {
    const bool records = files_.empty() && recording_.has_target();
    if (!records) RW_TRY(filter_by_recording_options());
    // The user has named no recording, so none may be replaced.
    const std::string path = records ? RecordingFile::unused_path(kDefaultRecording) : input_path(files_);
    // Before recording, so that no run is wasted on an output that cannot be written.
    RW_ASSIGN(OutputFile out, OutputFile::create(output_, {path}));
    int status = 0;
    if (records) {
      if (::access(".", W_OK) != 0)
        return system_error(
            "cannot write " + path + " in this folder", errno,
            "Run it from another, or use 'rootward record -o FILE' and then 'rootward flame FILE'.");
      RW_ASSIGN(status, recording_.record({.path = path, .stdout_is_taken = output_ == "-"}));
    }
    FlameInput input(input_name(path));
    RW_TRY(reader_.read(path, input.profile, input));
    if (!records) print_summary(input.profile, input.quality());
    write_flame(input, options(), out);
    RW_TRY(out.commit());
    print_written(output_, out.size());
    if (records && open_regular_file(output_)) print_message("open " + real_path(output_) + " in a browser");
    return status;
  }

 private:
  // Beside a file, --pid, --tid and --event choose among its samples.
  Result<> filter_by_recording_options() {
    if (recording_.has_target() && !recording_.names_processes() && recording_.pids().empty() &&
        recording_.tids().empty())
      return usage_error("give either a file or something to record, not both",
                         "To record a command, put it after '--': rootward flame -- make -j8");
    if (recording_.names_processes())
      return usage_error("beside a file, -p takes only process ids", "Choose by name with --comm.");
    if (const std::string& option = recording_.recording_option(); !option.empty())
      return usage_error(option + " is for recording",
                         "Leave it out, or give something to record instead of a file.");
    if (recording_.events().size() > 1)
      return usage_error("--event chooses one event of a file", "Leave it out: the page offers them all.");
    reader_.select(recording_.pids(), recording_.tids(),
                   recording_.events().empty() ? "" : recording_.events().front());
    return {};
  }

  FlameOptions options() const {
    FlameOptions options{flame_format_for(output_), title_, {}, expand_recursion_};
    if (!weight_.empty()) options.by_value = weight_ == "value";
    return options;
  }

  std::vector<std::string> files_;
  std::string output_ = "flame.html";
  std::string title_;
  std::string weight_;
  bool expand_recursion_ = false;
  ProfileReader reader_;
  RecordingArguments recording_;
};

const Registration<FlameCommand> kFlameRegistration(
    "flame", "Draw a flame graph of a profile, or record one and draw it",
    {"rootward flame -- make -j8", "rootward flame -p 1234 --for 30s",
     "rootward flame perf.data -o flame.svg --title 'Start-up'"});

}  // namespace
}  // namespace rootward
