// Asks the runtimes that a launched command may start to name their code, and tidies up after them.
#pragma once

#include <map>

#include "runtimes/list.h"

namespace rootward {

class LaunchEnvironment {
 public:
  LaunchEnvironment(const std::vector<std::string>& command, bool uses_bpf,
                    const RuntimeList& runtimes = built_in_runtimes());
  LaunchEnvironment(const LaunchEnvironment&) = delete;

  ~LaunchEnvironment();

  // Removes the maps that the runtimes wrote because we asked, and no others. The destructor calls
  // it. A process forked from this one can too, and knows of the mappings that came after the fork.
  void tidy_up() const;

  // To be set in the command's environment.
  std::vector<std::pair<std::string, std::string>> variables() const;

  // To be called as soon as the mapping is known, while its process may still be there.
  void on_mapping(const MappingEvent& mapping);

  // What the user should know of what was asked for, or nothing.
  std::string note() const { return note_; }

 private:
  struct Journal;

  void write_down(std::string_view entry);
  void remove_map(i32 pid, u32 owner) const;

  std::vector<LaunchRequest> requests_;
  std::string note_;
  std::map<i32, u32> compilers_;  // The processes that may write a map, and their users.
  Journal* journal_ = nullptr;    // The same again, in shared memory.
};

}  // namespace rootward
