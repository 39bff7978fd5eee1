#include "cli/downloads.h"
#include "cli/reading.h"
#include "cli/recording.h"
#include "cli/rotated_files.h"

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
    rotated_.declare(arguments);
  }

  Result<int> run() override {
    if (path_.empty()) return usage_error("-o: the file's name is empty", "Give a name, or leave out -o.");
    RW_ASSIGN(const std::optional<Rotation> rotation, rotated_.rotation(path_));
    return recording_.record({path_, rotation, !no_inline_});
  }

 private:
  std::string path_ = kDefaultRecording;
  bool no_inline_ = false;
  RecordingArguments recording_;
  RotatedFiles rotated_;
};

const Registration<RecordCommand> kRecord(
    "record", "Record the whole stacks of a command, a process or the machine",
    {"rootward record -- g++ -O1 -c big.cc", "rootward record -p 1234 --for 30s",
     "rootward record -e page-faults,cpu-clock -- ./server", "sudo rootward record -a --for 10s",
     "sudo rootward record -a -F 49 --rotate 60s --keep 1440 --label service=api -o profiles/"});

}  // namespace
}  // namespace rootward
