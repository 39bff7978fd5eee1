// What a process has mapped, read from /proc while one of its threads stands still. No code on that thread's
// stack can be replaced meanwhile, so what is read then names the stack rightly.
#pragma once

#include <map>

#include "base/hash_map.h"
#include "os/task_stat.h"
#include "process/live_process.h"
#include "runtimes/list.h"

namespace rootward {

// The files with code that any process has mapped.
class CodeFiles {
 public:
  struct File {
    // Whether it has been written to. It may since have been mapped again where it was.
    bool has_changed() const;

    std::shared_ptr<UniqueFd> opened;  // This keeps its inode's number from another file.
    u64 changed_at = 0;
    std::shared_ptr<Binary> binary;
    std::vector<std::unique_ptr<RuntimeImage>> runtimes;
    bool calls_ptrace = false;
  };

  std::shared_ptr<const File> get(MappingEvent mapping);

 private:
  const RuntimeList runtimes_ = built_in_runtimes();
  BinaryStore binaries_{{.live = true}};
  std::map<std::pair<u64, u64>, std::shared_ptr<File>> files_;  // By device and inode.
};

class ProcessLayout {
 public:
  struct PlannedRuntime {
    const RuntimeImage* image;
    rw_plan plan;
  };

  // What others have not been told yet.
  struct News {
    std::optional<std::string> program;  // The name of a new one, which voids all earlier mappings.
    std::vector<MappingEvent> code;
  };

  ProcessLayout(i32 pid, CodeFiles& files) : pid_(pid), files_(files), process_stat_(pid, "stat") {}

  const TaskFile& process_stat() const { return process_stat_; }

  // Whether a thread of the process shows another program than the one that was read.
  bool is_outdated_by(const TaskStat& thread) const { return program_ != program_of(thread); }

  // Reads through thread `tid`, which stands at `pc`, or is running if that is 0. False if it has gone.
  bool refresh(i32 tid, const TaskFile& thread_stat, u64 pc);
  News take_news() { return std::exchange(news_, {}); }

  // The address of the program's argument count, above which the main thread has no frames.
  u64 main_stack_top() const { return program_[0]; }

  // The end of the mapping that holds `address`, or 0.
  u64 area_end(u64 address) const;

  const std::vector<PlannedRuntime>& runtimes() const { return runtimes_; }

  // Whether its program itself calls ptrace.
  bool is_debugger() const { return is_debugger_; }

  // As StoppedThread::is_new().
  bool is_new(u64 key);

 private:
  // An exec changes these, unless it leads to the same program at the same addresses.
  using Program = std::array<u64, 3>;
  using CodeKey = std::array<u64, 5>;

  struct Area {
    u64 start = 0;
    u64 end = 0;
    bool is_code = false;
  };

  static Program program_of(const TaskStat& thread) {
    return {thread.start_stack, thread.start_code, thread.environment_end};
  }

  const Area* area_at(u64 address) const;
  void take_in_maps(i32 tid);

  const i32 pid_;
  CodeFiles& files_;
  TaskFile process_stat_;
  Program program_{};
  u64 faults_ = 0;
  u64 expiry_ = 0;
  std::string maps_;
  std::vector<Area> areas_;
  std::map<CodeKey, std::shared_ptr<const CodeFiles::File>> code_;  // Null where there is no file.
  std::vector<PlannedRuntime> runtimes_;
  bool is_debugger_ = false;
  HashMap<u64, bool> asked_keys_;
  News news_;
};

}  // namespace rootward
