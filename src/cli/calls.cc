#include <fmt/core.h>

#include "base/text.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/reading.h"
#include "cli/target_arguments.h"
#include "output/call_listing.h"
#include "record/runs.h"

namespace rootward {
namespace {

struct CallsInFile final : SampleSink {
  explicit CallsInFile(const Profile& of) : profile(of) {}

  void add(const Sample& sample) override {
    if (profile.events[sample.event].kind != EventKind::calls) {
      has_others = true;
      return;
    }
    calls.push_back(sample);
    quality.add(sample, profile);
  }

  Result<> print() const {
    RW_ASSIGN(OutputFile out, OutputFile::create("-"));
    write_call_listing(profile, calls, out);
    return out.commit();
  }

  const Profile& profile;
  std::vector<Sample> calls;
  StackQuality quality;
  bool has_others = false;
};

class CallsCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positionals("FILE", paths_, 1,
                          "Without -f: a recording or a branch trace to print (default: rootward.data)");
    arguments.texts("-f,--function", "GLOB", options_.globs,
                    "Trace the functions with such names; FILE:GLOB for one file's only");
    arguments.flag("--print", print_, "List every call, indented, with its times");
    declare_debuginfod(arguments);
    arguments.name_given_in(&tracing_option_);
    arguments.text("-o,--output", "FILE", output_, "Where to write the recording (rootward.data)");
    const auto parse_buffer = [this](const std::string& text) -> Result<> {
      options_.ring_bytes = parse_size(text).value_or(0);
      if (options_.ring_bytes < 16 << 20 || options_.ring_bytes > 1 << 30)
        return Error{"'" + text + "' is not a size from 16M to 1G"};
      return {};
    };
    arguments.option("--buffer", "SIZE", parse_buffer,
                     "Room for calls that wait to be read, at 128 bytes each (64M)");
    arguments.name_given_in(nullptr);
    target_.declare(arguments, false, &tracing_option_);
    arguments.name_given_in(&reading_option_);
    reader_.declare(arguments, true);
  }

  Result<int> run() override {
    if (!options_.globs.empty()) return trace();
    const Target& target = target_.unchecked();
    if (!print_ || !target.launch.command.empty() || target.is_whole_cpus())
      return usage_error("which functions are to be traced?",
                         "Give -f GLOB, as in: rootward calls -f 'parse_*' -- COMMAND\n"
                         "Or list the calls in a file: rootward calls --print FILE");
    if (!target.names.empty())
      return usage_error("beside a file, -p takes only process ids", "Choose by name with --comm.");
    if (!tracing_option_.empty())
      return usage_error(tracing_option_ + " is for tracing with -f",
                         "Leave it out: a file's calls go to standard output.");
    reader_.select({target.pids.begin(), target.pids.end()}, {target.tids.begin(), target.tids.end()}, "");
    RW_TRY(print_file(input_path(paths_)));
    return 0;
  }

 private:
  Result<> print_file(const std::string& path) const {
    Profile profile;
    CallsInFile collector(profile);
    RW_TRY(reader_.read(path, profile, collector));
    if (collector.calls.empty() && collector.has_others) {
      print_notes(profile);
      return Error{path + " has samples, but no calls",
                   "See them with rootward report, or trace calls with -f GLOB."};
    }
    RW_TRY(collector.print());
    print_summary(profile, collector.quality);
    return {};
  }

  Result<> check(const Target& target) const {
    if (!paths_.empty())
      return usage_error("'" + paths_.front() + "' is not an option",
                         "Put -- before the command, and quotes around a glob.");
    if (!reading_option_.empty())
      return usage_error(reading_option_ + " is for reading a file",
                         "Trace first, and then give it to 'rootward calls --print' or 'rootward report'.");
    if (!target.cpus.empty() || !target.cgroup.empty())
      return usage_error("calls follows threads from CPU to CPU, so it takes neither -C nor -G",
                         "Give a command, -p, -t or -a.");
    if (output_.empty()) return usage_error("-o: the file's name is empty", "Give a name, or leave out -o.");
    if (print_ && output_ == "-")
      return usage_error("--print and -o - both write to standard output", "Give one of them.");
    return {};
  }

  Result<int> trace() {
    if (!target_.is_given())
      return usage_error(
          "nothing to trace",
          "Give a command, as in 'rootward calls -f GLOB -- COMMAND', or -p PID, -t TID or -a.");
    RW_ASSIGN(const Target target, target_.target("calls"));
    RW_TRY(check(target));
    RW_TRY(check_recording_path(output_, target));
    options_.warn = [](const std::string& text) { print_message(text); };
    const RunOptions run{target, {.inline_frames = false}, {}, print_message, announce_open_ended};
    RW_ASSIGN(const RunResult result, record_calls(run, options_, output_, print_));
    print_summary(result.summary.facts, result.summary.quality);
    print_written(output_, result.file_size);
    return result.summary.exit_status;
  }

  std::vector<std::string> paths_;
  CallTraceOptions options_;
  std::string output_ = kDefaultRecording;
  std::string tracing_option_;
  std::string reading_option_;
  bool print_ = false;
  TargetArguments target_;
  ProfileReader reader_;
};

const Registration<CallsCommand> kCallsRegistration(
    "calls", "Trace every call of some functions, with its time",
    {"sudo rootward calls -f 'parse_*' --print -- ./compiler big.c",
     "sudo rootward calls -f 'libssl*:SSL_*' -p 1234 --for 10s", "rootward calls --print perf.data"});

}  // namespace
}  // namespace rootward
