#include "cli/target_arguments.h"

#include <fmt/core.h>

#include <limits>

#include "base/text.h"
#include "cli/console.h"
#include "os/kernel_settings.h"
#include "os/output_file.h"

namespace rootward {
namespace {

// With `names`, a word that is not a number is a name.
Arguments::Parse task_ids_into(std::vector<i32>& ids, std::vector<std::string>* names = nullptr) {
  return [&ids, names](const std::string& list) -> Result<> {
    const std::vector<std::string_view> words = split(list, ',');
    if (words.empty()) return Error{"no id was given"};
    for (const std::string_view word : words) {
      if (names != nullptr && word.find_first_not_of("-0123456789") != std::string_view::npos) {
        names->emplace_back(word);
        continue;
      }
      const u64 id = parse_unsigned(word).value_or(0);
      if (id == 0 || id > std::numeric_limits<i32>::max())
        return Error{fmt::format("'{}' is not a process or thread id", word)};
      ids.push_back(static_cast<i32>(id));
    }
    return {};
  };
}

}  // namespace

void TargetArguments::declare(Arguments& arguments, bool dashes_optional, std::string* given) {
  const auto parse_cpus = [this](const std::string& list) -> Result<> {
    const auto cpus = parse_cpu_list(list);
    if (!cpus) return Error{"'" + list + "' is not a list of CPUs", "Write it as 0,2-3."};
    target_.cpus = *cpus;
    return {};
  };
  const auto parse_time = [this](const std::string& text) -> Result<> {
    target_.duration = parse_duration(text).value_or(0);
    if (target_.duration == 0)
      return Error{"'" + text + "' is not a length of time", "Write it as 500ms, 30s, 5m or 1h."};
    return {};
  };
  arguments.group("What to watch (or -- COMMAND...)");
  arguments.option("-p,--pid", "PID|NAME,...", task_ids_into(target_.pids, &target_.names),
                   "Running processes, with all their descendants");
  arguments.option("-t,--tid", "TID,...", task_ids_into(target_.tids), "Running threads");
  arguments.flag("-a,--all-cpus", target_.all_cpus, "The whole machine");
  arguments.option("-C,--cpu", "CPUS", parse_cpus, "Whatever runs on these CPUs, such as 0,2-3");
  arguments.text("-G,--cgroup", "CGROUP", target_.cgroup, "A cgroup, by its path below /sys/fs/cgroup");
  arguments.name_given_in(given);
  arguments.option("--for", "TIME", parse_time, "Stop after this long, such as 30s");
  arguments.flag("--no-inherit", no_inherit_, "Keep to the process itself, without its children");
  arguments.text("--user", "NAME", target_.launch.user, "Run the command as this user");
  arguments.name_given_in(nullptr);
  arguments.launched_command(target_.launch.command, dashes_optional);
}

Result<Target> TargetArguments::target(const std::string& command) const {
  if (!is_given())
    return usage_error(
        "nothing to " + command,
        fmt::format(
            "Give a command, as in 'rootward {} -- make', or -p PID, -t TID, -a, -C CPUS or -G CGROUP.",
            command));
  if (target_.is_attached() && (target_.all_cpus || !target_.cgroup.empty()))
    return usage_error("-p and -t do not go with -a or -G", "Give one target.");
  if (no_inherit_ && !target_.is_command() && target_.pids.empty() && target_.names.empty())
    return usage_error("--no-inherit is for a command or -p", "Leave it out.");
  Target target = target_;
  target.follows_children = !no_inherit_;
  return target;
}

Result<> check_recording_path(const std::string& path, const Target& target) {
  // An existing recording is moved to PATH.old before the command gets to it.
  if (path.empty() || path == "-") return {};
  RW_TRY(refuse_input_as_output(path, target.launch.command));
  return refuse_input_as_output(path + ".old", target.launch.command);
}

void announce_open_ended(const Target& target) {
  if (target.launch.command.empty() && target.duration == 0) print_message("recording; press Ctrl-C to stop");
}

}  // namespace rootward
