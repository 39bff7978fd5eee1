// Asks the runtimes that a launched command may start to name their code, and tidies up after them.
#pragma once

#include <map>
#include <set>

#include "model/events.h"

namespace rootward {

class LaunchEnvironment {
 public:
  // What it asks for makes V8 write a log in its working folder, or failing that to standard output.
  static constexpr const char* kNodeVariable = "NODE_OPTIONS";

  // With BPF, Python's frames are read from its heap, and it needs no asking.
  LaunchEnvironment(const std::vector<std::string>& command, bool uses_bpf);
  LaunchEnvironment(const LaunchEnvironment&) = delete;

  ~LaunchEnvironment();

  // Removes the files that the runtimes wrote because we asked, and no others. The destructor calls
  // it. A process forked from this one can too, and knows of the mappings that came after the fork.
  void tidy_up() const;

  // To be set in the command's environment.
  const std::vector<std::pair<std::string, std::string>>& variables() const { return variables_; }

  // To be called as soon as the mapping is known, while its process may still be there.
  void on_mapping(const MappingEvent& mapping);

  // What the user should know of what was asked for, or nothing.
  std::string note() const;

 private:
  struct Journal;

  void write_down(std::string_view entry);

  // Returns whether the map was V8's.
  bool remove_map(i32 pid, u32 owner) const;

  std::vector<std::pair<std::string, std::string>> variables_;
  bool asked_node_ = false;
  bool asked_python_ = false;
  bool saw_python_ = false;       // One that has trampolines.
  std::map<i32, u32> compilers_;  // The processes that may write a map, and their users.
  std::set<std::string> folders_;
  Journal* journal_ = nullptr;  // Both again, in shared memory.
};

}  // namespace rootward
