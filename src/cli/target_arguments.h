// The options that say what to watch, for every command that records.
#pragma once

#include "capture/session.h"
#include "cli/command.h"

namespace rootward {

class TargetArguments {
 public:
  // -p, -t, -a, -C, -G, --for, --user and the command to launch.
  // `given` gets the name of --for or --user, which mean nothing without a target.
  void declare(Arguments& arguments, bool dashes_optional, std::string* given = nullptr);

  bool is_given() const { return !target_.is_command() || !target_.launch.command.empty(); }
  const Target& unchecked() const { return target_; }

  // Fails if nothing was given, or things that do not go together. `command` is such as "record".
  Result<Target> target(const std::string& command) const;

 private:
  Target target_;
  bool no_inherit_ = false;
};

// Says that a recording with no end of its own has begun.
void announce_open_ended(const Target& target);

// Refuses to record into a file that the launched command names.
Result<> check_recording_path(const std::string& path, const Target& target);

}  // namespace rootward
