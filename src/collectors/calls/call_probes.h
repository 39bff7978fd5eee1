// Keeps probes on the functions that match some globs, in every file that traced processes map.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <set>

#include "calls/probe_plan.h"
#include "capture/uprobes.h"

namespace rootward {

class CallProbes {
 public:
  using Warn = std::function<void(const std::string&)>;

  // `program` is calls.bpf.c's. If `pauses`, a process stops whenever its loader has mapped libraries.
  CallProbes(const ProbeProgram& program, std::vector<std::string> globs, bool pauses, Warn warn);
  ~CallProbes();

  // Each says whether it has put probes on any function. `pid` is -1 for all processes.
  bool add_file(i32 pid, MappingEvent mapping);
  bool add_process(i32 pid);

  bool has_process(i32 pid) const { return processes_.contains(pid); }
  void remove_process(i32 pid);
  void remove_all();

  // By the number in its cookie. It lasts as long as this object.
  const calls::Probe& probe(u32 number) const { return *probes_[number]; }

  // The globs that have matched no function so far.
  std::vector<std::string> unmatched() const;
  bool has_probed() const { return has_probed_; }
  const std::set<std::string>& notes() const { return notes_; }

 private:
  struct File {
    std::shared_ptr<Binary> binary;
    std::shared_ptr<UniqueFd> opened;
    calls::ProbePlan plan;
    u32 first_probe = 0;
  };

  struct Process {
    std::set<const File*> seen;
    std::vector<const File*> waiting;  // Their probes only help with other files' functions.
    bool has_functions = false;
    std::vector<UniqueFd> links;
  };

  const File* file_of(MappingEvent& mapping);
  void plan(File& file);
  void attach(i32 pid, const File& file, std::span<const UprobeSite> sites);
  void attach_probes(i32 pid, const File& file);
  void close_in_background(std::vector<UniqueFd> links);

  const ProbeProgram program_;
  const std::vector<std::string> globs_;
  const bool pauses_;
  const Warn warn_;
  BinaryStore binaries_{{.live = true}};
  std::map<std::pair<u64, u64>, File> files_;  // By device and inode.
  std::vector<const calls::Probe*> probes_;
  std::map<i32, Process> processes_;
  std::vector<std::future<void>> closing_;
  std::vector<std::size_t> matches_;
  std::set<std::string> notes_;
  std::atomic<bool> has_probed_ = false;
};

}  // namespace rootward
