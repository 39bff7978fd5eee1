// The processes and threads that exist, from the records of forks, execs, exits and mappings.
#pragma once

#include <deque>

#include "resolve/chain_interner.h"
#include "unwind/stack_joiner.h"

namespace rootward {

struct ProcessEntry {
  std::unique_ptr<Process> process;
  u32 threads = 0;
  u64 known_since = 0;  // When its mappings were last all known: at its start, or when read from /proc.
  u64 read_at = 0;      // When they were read, if that was after a gap.
  u64 gone_at = 0;
  std::vector<u32> waiting{};  // Its samples in the WalkBatch.
};

// What a thread's last stacks leave behind for its next one. It holds frame ids.
struct RecentStacks {
  StackInterner walks;
  LastWalk last_walk;
  ChainInterner chains;
  StackJoiner joiner;
};

struct ThreadEntry {
  i32 pid = 0;
  ProcessEntry* owner = nullptr;
  std::string comm;
  std::optional<ThreadId> id;
  u64 exit_time = 0;
  u64 gone_at = 0;
  bool in_exec = false;  // Its user registers may still be those of the program before.
  RecentStacks recent;
};

class TaskTable {
 public:
  explicit TaskTable(SharedState& shared) : shared_(shared) {}

  // Called before a process or one of its threads changes, and before process() gives it out.
  std::function<void(ProcessEntry&)> catch_up = [](ProcessEntry& /*process*/) {};

  void on_mapping(const MappingEvent& mapping);
  void on_task(const TaskEvent& task);

  // Records may be missing from here until `end`.
  void on_gap(u64 end) { gap_end_ = std::max(gap_end_, end); }

  // Whether the mappings that the walk of `raw` needs are known. After a gap it reads them from /proc.
  bool can_walk(const RawSample& raw);

  // These make the entry if there is none.
  Process& process(i32 pid);
  ThreadEntry& thread(i32 pid, i32 tid);
  ThreadId id_of(ThreadEntry& entry, i32 tid);

  // Stays true for a moment after the thread's exit.
  bool has_thread(i32 tid) const { return threads_.contains(tid); }

  // For those whose exit we missed. Their samples may still be on their way, until the records have
  // passed the time at which they were found gone.
  void remove_vanished(u64 time);

  // Every id of a stack or a thread is void.
  void forget_stacks();

  // Sets the flags of the frames that the processes hold, and later tells them which have been freed.
  void mark_frames(std::vector<bool>& held);
  void forget_frames(std::span<const FrameId> freed);

 private:
  ProcessEntry& process_entry(i32 pid);
  Process& restart_process(i32 pid, u64 known_since);
  void read_running_process(i32 pid);
  void fork(const TaskEvent& task);
  void remove_thread(i32 tid);
  void remove_threads_exited_before(u64 time);

  SharedState& shared_;
  std::unordered_map<i32, ProcessEntry> processes_;
  std::unordered_map<i32, ThreadEntry> threads_;
  std::deque<std::pair<u64, i32>> exits_;  // Time and tid.
  u64 gap_end_ = 0;
};

}  // namespace rootward
