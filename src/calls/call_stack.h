// One thread's stack, rebuilt from calls and returns.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "calls/branch.h"
#include "calls/open_calls.h"
#include "model/profile.h"

namespace rootward::calls {

constexpr u64 kDefaultStackBudget = u64{256} << 20;

// The paths that calls took lately. A lookup in the stack table takes as long as all the rest of a call.
class RecentPaths {
 public:
  StackId intern(StackTable& table, StackId caller, FrameId callee) {
    Entry& entry = entries_[(caller * 5 + callee) % entries_.size()];
    if (entry.caller != caller || entry.callee != callee) [[unlikely]]
      entry = {caller, callee, table.intern(caller, callee)};
    return entry.path;
  }

 private:
  struct alignas(16) Entry {
    StackId caller = ~StackId{0};
    FrameId callee = 0;
    StackId path = kEmptyStack;
  };

  std::array<Entry, 8192> entries_;
};

// What the stacks of all threads share.
struct Replay {
  Profile& profile;
  SampleSink& sink;  // Receives each call as it ends, so callees come before their caller.
  EventId event = 0;
  FrameId untraced = 0;              // Stands for whatever runs while tracing is off.
  u64 budget = kDefaultStackBudget;  // Bytes of open calls that one thread may hold.
  u8 flags = 0;                      // Of Sample, for every call.
  RecentPaths paths{};
};

// The event, and the frame for untraced code, under their usual names.
Event calls_event();
FrameDescription untraced_frame();

struct ChainLink {
  u64 address = 0;
  bool is_return = false;  // Else the address is that of an interrupted instruction.

  bool operator==(const ChainLink&) const = default;
};

// Feed it from a branch trace (apply, stop, resume) or from probes (enter, leave, land).
class CallStack {
 public:
  // `end` says what lies beyond the first function seen: root if the thread starts there.
  CallStack(Replay& replay, ThreadId thread, StackEnd end = StackEnd::call_unseen);

  void apply(const Branch& branch) { apply({&branch, 1}); }
  void apply(std::span<const Branch> branches);

  // Tracing stops at `branch`, whose target is unknown, and resumes later.
  void stop(const Branch& branch);
  void resume(u64 time, const CodePosition& to);

  // An aborted transaction leaves no trace but its time.
  void begin_transaction();
  void commit_transaction();
  void abort_transaction();

  // `stack_pointer` is that at the function's entry. A tail call shares its caller's.
  void enter(u64 time, FrameId function, u64 stack_pointer, bool is_tail_call = false);
  void leave(u64 time, FrameId function, u64 stack_pointer);

  // Reports a call whose callers and end cannot be followed.
  void count_call(u64 time, FrameId function);

  // A longjmp or an exception has cut the stack back to `stack_pointer`.
  void land(u64 time, u64 stack_pointer);

  // Ends every open call, as after a gap, an exec or an exit. `end` is as in the constructor.
  void flush(u64 time, StackEnd end);
  void gap() { flush(now_, StackEnd::trace_gap); }

  // A forked child starts inside its parent's calls, and a fiber resumes inside its own. They are not counted
  // again.
  void inherit(u64 time, const CallStack& parent);

  // For the calls that end from now on.
  void set_thread(ThreadId thread) { ended_.thread = thread; }
  void set_cpu(u32 cpu) { ended_.cpu = cpu; }

  // The open calls as a path of functions, with tail calls.
  StackId stack() const { return open_.empty() ? kEmptyStack : open_.back().stack; }
  StackEnd end() const { return ended_.end; }

  // Replaces `out` with what an unwinder would find at `address`, leaf first. Says how it ends.
  StackEnd chain(u64 address, std::size_t max_depth, std::vector<ChainLink>& out) const;

  // The same for a sample that the hardware took at `address` before an interrupt reported it.
  StackEnd late_chain(u64 address, std::size_t max_depth, std::vector<ChainLink>& out) const;

 private:
  enum class Kind : u8 {
    call,
    tail,        // Reached by a jump. It ends with the call beneath it.
    bottom,      // Was running when the trace began.
    kernel,      // An entry to the kernel.
    signal,      // A handler; return_address is where the thread was interrupted.
    trampoline,  // What a handler returns to.
    untraced,
    inner,  // A call into its own function's middle, as in a retpoline. Never reported.
  };

  struct Open {
    u64 return_address = 0;
    u64 stack_pointer = 0;
    u64 start = 0;
    u64 in_callees = 0;
    StackId stack = kEmptyStack;
    FrameId function = 0;
    Kind kind = Kind::call;
    u8 return_slack = 0;
    u8 flags = 0;  // Of Sample.
    bool in_kernel = false;
    bool counted = true;
    bool from_first_instruction = false;  // Of the caller.

    bool returns_to(u64 address) const { return address - return_address <= return_slack; }
  };

  struct Transaction {
    std::size_t untouched = 0;  // The open calls beneath this many are as they were at its start.
    std::vector<Open> saved;    // The others as they were, innermost first.
    std::vector<Sample> held;
    StackEnd end = StackEnd::root;
  };

  void advance(u64 time) { now_ = time > now_ ? time : now_; }
  Open& push(Kind kind, FrameId function, u64 address);
  void push_returning(Kind kind, const CodePosition& to, const Branch& branch);
  void push_bottom(const CodePosition& place);
  bool may_span_gap(FrameId function);
  Open& push_unseen(Kind kind, FrameId function, u64 address);
  const Sample& describe_ended(const Open& open, u64 now, u8 flags);
  void discard();
  void pop(u8 flags = 0);
  void pop_to(std::size_t size, u8 flags);
  void hold(const Sample& sample);
  void make_room();
  void exceed_budget();
  void prepare(const Branch& branch);
  void catch_up(const Branch& branch);
  std::size_t physical_top() const;
  template <class Matches>
  std::optional<std::size_t> find_open(Matches matches);

  const Branch* apply_plain(const Branch* branch, const Branch* end);
  void apply_any(const Branch& branch);
  void call(const Branch& branch);
  void ret(const CodePosition& from, const CodePosition& to);
  bool return_through_retpoline(const CodePosition& to);
  void return_unmatched(const CodePosition& from, const CodePosition& to);
  void jump(const CodePosition& to);
  void push_tail(const CodePosition& to);
  void close_tail_cycle(FrameId function);
  void leave_kernel(const CodePosition& to);
  void come_back(const Open& away, const CodePosition& to);
  StackEnd chain_from(std::size_t size, u64 address, std::size_t max_depth,
                      std::vector<ChainLink>& out) const;

  Replay* replay_;
  OpenCalls<Open> open_;
  std::optional<Transaction> transaction_;
  std::size_t most_open_;
  u64 now_ = 0;
  u64 forgotten_ = 0;  // Calls that the budget ended early, whose returns are still to come.
  std::map<FrameId, u64> open_at_gaps_;  // How many calls of each function a gap has ended, and so counted.
  i64 search_credit_;
  Sample ended_;  // The call that ended last. Its thread, CPU, event and end hold for the next too.
};

}  // namespace rootward::calls
