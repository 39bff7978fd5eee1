#include "base/text.h"
#include "cli/downloads.h"
#include "cli/reading.h"
#include "cli/recording.h"

namespace rootward {
namespace {

class RecordCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.text("-o,--output", "FILE", path_, "Where to write the recording (rootward.data)");
    recording_.declare(arguments, true);
    arguments.flag("--no-inline", no_inline_,
                   "Read no DWARF: less work, but no inline frames or lines from it");
    declare_debuginfod(arguments);
    const auto parse_length = [this](const std::string& text) -> Result<> {
      constexpr u64 kShortestPeriod = 100'000'000;
      period_ = parse_duration(text).value_or(0);
      if (period_ >= kShortestPeriod) return {};
      return Error{"'" + text + "' is not a length of time of 100ms or more", "Write it as 60s, 5m or 1h."};
    };
    arguments.group("Long runs");
    arguments.option("--rotate", "TIME", parse_length,
                     "Write a file for each period of this length; -o may be a folder");
    arguments.number("--keep", "N", keep_, "With --rotate: remove all but the newest N periods");
    arguments.choice("--format", {"rootward", "pprof"}, format_,
                     "With --rotate: the files' format (pprof if -o ends in .pb.gz or .pprof)");
  }

  Result<int> run() override {
    if (path_.empty()) return usage_error("-o: the file's name is empty", "Give a name, or leave out -o.");
    RW_ASSIGN(const std::optional<RotationOptions> rotation, chosen_rotation());
    return recording_.record({path_, rotation, !no_inline_});
  }

 private:
  Result<std::optional<RotationOptions>> chosen_rotation() const {
    if (period_ == 0 && keep_) return usage_error("--keep needs --rotate", "Add --rotate 60s.");
    const bool as_pprof =
        format_.empty() ? path_.ends_with(".pb.gz") || path_.ends_with(".pprof") : format_ == "pprof";
    if (period_ == 0 && as_pprof)
      return usage_error("recording as pprof needs --rotate",
                         "For one file: rootward export --format pprof -o cpu.pb.gz");
    if (period_ == 0) return std::optional<RotationOptions>();
    if (keep_ == 0U) return usage_error("--keep must be above 0", "Leave it out to keep every file.");
    if (path_ == "-")
      return usage_error("--rotate writes files, not to standard output", "Name a folder with -o.");
    return std::optional(RotationOptions{period_, path_, as_pprof, keep_});
  }

  std::string path_ = kDefaultRecording;
  bool no_inline_ = false;
  RecordingArguments recording_;
  u64 period_ = 0;
  std::optional<u64> keep_;
  std::string format_;
};

const Registration<RecordCommand> kRecord(
    "record", "Record the whole stacks of a command, a process or the machine",
    {"rootward record -- make -j8", "rootward record -p 1234 --for 30s",
     "rootward record -e page-faults,cpu-clock -- ./server", "sudo rootward record -a --for 10s",
     "sudo rootward record -a -F 49 --rotate 60s --keep 1440 --label service=api -o profiles/"});

}  // namespace
}  // namespace rootward
