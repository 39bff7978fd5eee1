// Gets the runtimes' plans to the BPF program before the walking thread has heard of a process.
//
// That thread is milliseconds behind at best, and a sample that was taken without a plan lacks its
// runtime's frames for good. So plans are also filed under the process's executable, where every
// process of that file finds them from its first instruction. Those of a launched command are filed
// before it starts. The rest are filed as soon as a mapping's record is drained, by a thread that
// does nothing else.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "resolve/process_control.h"
#include "runtimes/list.h"

namespace rootward {

class EarlyPlans {
 public:
  // It starts a thread, so any command must have been forked.
  explicit EarlyPlans(ProcessControl& control, RuntimeList runtimes = built_in_runtimes());
  EarlyPlans(const EarlyPlans&) = delete;
  ~EarlyPlans();

  // To be called before the command is let go.
  void prepare_launch(const std::vector<std::string>& command);

  // Returns at once, except for the mappings of a process that ran before the recording, which
  // have the time 0 and come before any sample.
  void on_mapping(const MappingEvent& mapping);

 private:
  // What is kept of a file: nothing unless it has a plan.
  struct Planned {
    std::shared_ptr<Binary> binary;
    std::vector<std::unique_ptr<RuntimeImage>> images;
  };

  void work();
  void examine(MappingEvent mapping);
  static Planned keep_planned(std::shared_ptr<Binary> binary, const RuntimeList& runtimes);

  ProcessControl& control_;
  const RuntimeList runtimes_;

  std::mutex examining_;  // Guards the next two, and the calls of control_.
  BinaryStore binaries_{{.live = true}};
  std::map<std::tuple<std::string, std::string, u64, u64>, Planned> files_;  // By FileIdentity.

  std::mutex queueing_;  // Guards the next two.
  std::deque<MappingEvent> queue_;
  std::set<std::tuple<std::string, std::string, u64, u64>> without_plans_;  // Files not worth waking for.
  bool is_stopping_ = false;
  std::condition_variable has_news_;
  std::thread thread_;
};

}  // namespace rootward
