#include "cli/reading.h"
#include "cli/recording.h"

namespace rootward {
namespace {

class RecordCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.text("-o,--output", "FILE", path_, "Where to write the recording (rootward.data)");
    recording_.declare(arguments, true);
  }

  Result<int> run() override {
    if (path_.empty()) return usage_error("-o: the file's name is empty", "Give a name, or leave out -o.");
    return recording_.record(path_);
  }

 private:
  std::string path_ = kDefaultRecording;
  RecordingArguments recording_;
};

const Registration<RecordCommand> kRecord(
    "record", "Record the whole stacks of a command, a process or the machine",
    {"rootward record -- g++ -O1 -c big.cc", "rootward record -p 1234 --for 30s",
     "rootward record -e page-faults,cpu-clock -- ./server", "sudo rootward record -a --for 10s"});

}  // namespace
}  // namespace rootward
