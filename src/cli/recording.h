// What every command that records shares: its options, and running the recorder.
#pragma once

#include "cli/command.h"
#include "sinks/rotation/period_files.h"

namespace rootward {

// For -e: adds the events of each list to `events`.
Arguments::Parse events_into(std::vector<std::string>& events);

// --stack-budget and --buffer.
void declare_copy_sizes(Arguments& arguments, u64& stack_budget, u64& ring_bytes);

class RecordingArguments {
 public:
  RecordingArguments();
  ~RecordingArguments();

  // Declares all of record's options but -o and --no-inline, and the command to launch.
  void declare(Arguments& arguments, bool dashes_optional);

  // Whether a command, -p, -t, -a, -C or -G was given.
  bool has_target() const;

  bool names_processes() const;  // Whether -p gave a name.
  std::vector<u64> pids() const;
  std::vector<u64> tids() const;
  const std::vector<std::string>& events() const;

  // The name of one given option that is of use only for recording, or nothing.
  const std::string& recording_option() const;

  struct Output {
    std::string path;
    std::optional<RotationOptions> rotation{};
    bool inline_frames = true;
    bool stdout_is_taken = false;  // By something else than the recording.
  };

  // Records, and prints the summary. Gives the launched program's exit status, or 0.
  Result<int> record(const Output& output) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rootward
