// Decides when to look at each process's parked tasks, such as goroutines, which wait without a thread.
//
// A young process is looked at often, so that a short program is seen at all. The times are random, so that
// they cannot keep step with the program, and all looks together stay within a small share of one CPU.
#pragma once

#include <random>
#include <set>

#include "collectors/waits/task_waits.h"
#include "resolve/resolver.h"

namespace rootward {

class ParkedTasks {
 public:
  static constexpr u64 kNever = ~u64{0};

  ParkedTasks(Resolver& resolver, SampleSink& sink, EventId event, u32 max_frames)
      : resolver_(resolver), sink_(sink), event_(event), max_frames_(max_frames) {}

  // The process has had a runtime since `time`. A repeat is ignored.
  void add_process(i32 pid, u64 time);

  // It has exited, or begun another program.
  void end_process(i32 pid, u64 time);

  // All that happened before `progress` has been told. Takes the looks that are due at `now`, which is the
  // time by the clock, and gives the time at which to call again.
  u64 look(u64 progress, u64 now);

  // A sentence for the user once looks have become so rare that times are in doubt, and otherwise empty.
  std::string take_note() { return std::exchange(note_, {}); }

  void cut(u64 time);
  void stop(u64 time);
  void list_held(std::vector<Sample*>& held);

 private:
  struct Watched {
    TaskWaits waits;
    u64 start = 0;
    u64 due = 0;
    u64 paid_until = 0;  // When its share of the time will have paid for its looks so far.
    bool has_had_tasks = false;
  };

  void look_at(i32 pid, Watched& process, u64 now, u64 time);

  Resolver& resolver_;
  SampleSink& sink_;
  const EventId event_;
  const u32 max_frames_;
  std::unordered_map<i32, Watched> processes_;
  std::set<std::pair<u64, i32>> schedule_;  // Each process's `due` and id.
  std::set<i32> unsettled_;
  u64 processes_with_tasks_ = 0;
  u64 paid_until_ = 0;  // The same for all processes together.
  bool has_been_rare_ = false;
  std::string note_;
  std::minstd_rand random_{std::random_device{}()};
};

}  // namespace rootward
