// What every command that reads a profile shares: filters, symbol options and progress.
#pragma once

#include "analysis/tally.h"
#include "cli/command.h"
#include "os/output_file.h"

namespace rootward {

constexpr const char* kDefaultRecording = "rootward.data";

void declare_input(Arguments& arguments, std::vector<std::string>& paths);

// The only FILE of a command, or the default.
std::string input_path(const std::vector<std::string>& paths);

// The path, or "standard input".
std::string input_name(const std::string& path);

// For binary output.
Result<> refuse_terminal(const OutputFile& out);

// Notes that the first of several events is shown, and how to see the others.
void note_other_events(Profile& profile, const Tally& tally);

class ProfileReader {
 public:
  ProfileReader();
  ~ProfileReader();

  // Declares the filters (--pid, --tid, --comm, --time, --event, --focus, --ignore, --where,
  // --fold-recursion) and the options for reading (--symfs, --kallsyms, --no-inline,
  // --itrace, --stitch-lbr). A command that can also record has --pid, --tid and
  // --event already, and passes `can_record` to leave those three out.
  void declare(Arguments& arguments, bool can_record = false);

  // Sets those three filters, for a command that declared them itself.
  void select(const std::vector<u64>& pids, const std::vector<u64>& tids, const std::string& event);

  // Makes a sample of each recorded branch, instead of one for each record.
  void read_branches();

  // Passes on the samples that the filters keep, and then has `sink` weigh them by their periods.
  // `profile` must be empty.
  Result<> read(const std::string& path, Profile& profile, SampleSink& sink) const;

  // False after --no-inline. A sink that looks at frames during read() must drop them itself.
  bool inline_frames() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rootward
