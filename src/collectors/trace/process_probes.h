// Puts uprobes into the traced processes, and no others.
//
// The kernel limits a uprobe to one process or to none. So each new process is held as it is born
// (on_birth in bpf/probes.bpf.h), gets probes of its own, and is let go.
#pragma once

#include <atomic>
#include <future>
#include <thread>

#include "capture/uprobes.h"
#include "collectors/trace/event.h"
#include "os/guardian.h"

struct ring_buffer;

namespace rootward::trace {

class ProcessProbes {
 public:
  explicit ProcessProbes(const ProbeProgram& program) : program_(program) {}
  ~ProcessProbes();

  void add_site(const TracedEvent& event, rw_origin cookie);
  bool is_empty() const { return files_.empty(); }

  // `pid` is -1 for every process.
  Result<> attach(i32 pid);

  // From now on, probes the processes in the ring `births`. No other thread may be running.
  Result<> follow_children(int births);

  // The program that fills the ring must be gone.
  void remove_all();

  // The children that could not be probed.
  u64 failures() const { return failures_; }

  // A sentence about calls that cannot be seen safely, or nothing.
  std::string note() const;

 private:
  struct File {
    std::string path;
    bool at_return = false;
    std::vector<std::pair<UprobeSite, rw_origin>> sites{};
    std::map<u64, std::string> names{};  // Of the events, by offset.
  };

  struct Probed {
    UniqueFd process;  // Readable once it has ended.
    std::vector<UniqueFd> links{};
  };

  struct FreeRing {
    void operator()(ring_buffer* ring) const;
  };

  void prefer_return_instructions();
  void serve();
  void on_birth(const rw_birth& birth);
  void remove_in_background(std::vector<UniqueFd> links);
  void resume_parents();

  const ProbeProgram program_;
  std::vector<File> files_;
  bool has_chosen_sites_ = false;
  std::vector<std::string> incomplete_;  // Events of which some returns have no probe.
  std::map<i32, Probed> probed_;
  std::map<i32, u64> parents_;  // Of held children, and until when each is looked after.
  std::vector<std::future<void>> removals_;
  std::unique_ptr<ring_buffer, FreeRing> births_;
  std::unique_ptr<Guardian> guardian_;
  bool is_guardian_ = false;
  UniqueFd stop_;
  std::thread thread_;
  std::atomic<u64> failures_ = 0;
};

}  // namespace rootward::trace
