// One thread's stack, rebuilt from its calls and returns.
#pragma once

#include <rootward/profile.h>
#include <rootward/unwind.h>

namespace rootward::v1 {

// Feed it either branches or entries and exits, in order. Times are nanoseconds on any clock, and
// addresses are the process's own.
class ROOTWARD_API CallReplay {
 public:
  enum class Start : std::uint8_t {
    mid_run,       // There may be outer calls, so stacks are truncated as "call-unseen".
    thread_start,  // Nothing that is traced was called before the first event.
  };

  // `process` names the functions. `on_call`, which may be empty, receives each call as it ends, so callees
  // come before their caller. It must not feed this replay.
  CallReplay(Process& process, SampleHandler on_call, Start start = Start::mid_run);

  // Branches, as hardware or an emulator traces them. `from` is the branching instruction. Tail calls,
  // longjmp and exceptions are told from the jumps; those within a function may be left out.
  void call(std::uint64_t time, std::uint64_t from, std::uint64_t to, std::uint64_t return_address);
  void ret(std::uint64_t time, std::uint64_t from, std::uint64_t to);
  void jump(std::uint64_t time, std::uint64_t from, std::uint64_t to);

  // Entries and exits, as probes or instrumentation report them. `function` is any address in it.
  // `stack_pointer` is the same at a call's entry and exit, and lower in its callees; a call that an
  // event's stack pointer has passed is ended.
  void enter(std::uint64_t time, std::uint64_t function, std::uint64_t stack_pointer);
  void leave(std::uint64_t time, std::uint64_t function, std::uint64_t stack_pointer);

  // Events were lost here. The open calls end, and later stacks are truncated as "trace-gap".
  void gap();

  // Ends the open calls. The destructor does not report them.
  void finish(std::uint64_t time);

  // The functions of the open calls, in constant time. Tail calls show under their callers.
  Stack stack() const;

  // What an unwinder would find now, innermost first. Only branches tell of return addresses.
  std::vector<std::uint64_t> return_addresses(std::size_t at_most = SIZE_MAX) const;

  CallReplay(CallReplay&&) noexcept;
  CallReplay& operator=(CallReplay&&) noexcept;
  ~CallReplay();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rootward::v1
