#include "record/chain_choice.h"

#include <set>

#include "process/live_process.h"
#include "resolve/launched_files.h"
#include "runtimes/list.h"

namespace rootward {
namespace {

bool is_hidden_from_chains(const Binary& binary) {
  return binary.elf() != nullptr && std::ranges::any_of(recognise_runtimes(built_in_runtimes(), binary),
                                                        &RuntimeImage::needs_stack_copy);
}

bool command_needs_copies(const std::vector<std::string>& command) {
  for (LaunchedProgram& program : programs_of_command(command)) {
    program.libraries.push_back(program.executable);
    for (const std::string& path : program.libraries)
      if (const auto binary = open_binary(path); binary && is_hidden_from_chains(**binary)) return true;
  }
  return false;
}

}  // namespace

bool needs_stack_copies(Target target) {
  if (target.is_command()) return command_needs_copies(target.launch.command);
  if (!target.is_attached() || !find_processes(target)) return false;
  target.pids.insert(target.pids.end(), target.tids.begin(), target.tids.end());
  BinaryStore binaries{{.live = true}};
  std::set<const Binary*> seen;
  for (const i32 pid : target.pids)
    for (MappingEvent& mapping : describe_running_process(pid).mappings) {
      if (is_anonymous(mapping.file.path)) continue;
      if (!mapping.opened) mapping.opened = open_mapped_file(mapping);
      if (!mapping.opened) continue;
      const std::shared_ptr<Binary> binary = binaries.get(mapping);
      if (seen.insert(binary.get()).second && is_hidden_from_chains(*binary)) return true;
    }
  return false;
}

}  // namespace rootward
