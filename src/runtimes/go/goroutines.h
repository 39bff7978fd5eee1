// Lists the goroutines that have no thread, from a process that goes on running.
//
// A goroutine's stack is copied between two readings of its `g`, and counts only if those show that it has
// not run and that its stack has not moved.
#pragma once

#include <random>

#include "runtimes/go/layout.h"
#include "runtimes/go/walker.h"

namespace rootward::go {

class Goroutines {
 public:
  // `globals` and `walker` must outlive it.
  Goroutines(const GoroutineGlobals& globals, const go_plan& plan, u64 bias, Walker& walker, Host& host);

  void list(const std::function<void(const ParkedTask&)>& visit);

 private:
  // What a `g` says.
  struct State {
    bool operator==(const State&) const = default;

    u64 id = 0;
    u64 stack_start = 0;
    u64 stack_end = 0;
    u64 sp = 0;
    u64 pc = 0;
    u64 lr = 0;
    u64 fp = 0;
    u64 locked_thread = 0;
    u64 labels = 0;
    u8 run_count = 0;
  };

  struct Parked {
    State state;
    bool is_runnable = false;
  };

  bool has_layout();
  u64 word_at(u64 address) const;
  std::optional<Parked> read_parked(u64 g);
  bool read_task(u64 g, ParkedTask& task);
  StackEnd copy_and_walk(const State& state);
  Segment copy(u64 start, u64 end, std::vector<u8>& buffer);

  const GoroutineGlobals& globals_;
  const go_plan plan_;
  const u64 bias_;
  Walker& walker_;
  Host& host_;
  const ReadMemory read_;
  std::optional<GoroutineLayout> layout_;
  bool is_unreadable_ = false;
  u64 work_ = 0;  // In this look, in small reads.
  std::minstd_rand random_{std::random_device{}()};

  // Of the goroutine in hand.
  std::vector<u8> stack_;
  std::vector<u8> system_stack_;
  std::vector<FrameId> frames_;
  bool is_the_runtimes_own_ = false;
};

}  // namespace rootward::go
