#include <rootward/calls.h>

#include "calls/call_stack.h"
#include "library/process_state.h"

namespace rootward::v1 {

struct CallReplay::State {
  enum class Source : u8 { none_yet, branches, probes };

  State(std::shared_ptr<Access::ProcessState> owner, SampleHandler on_call, StackEnd end)
      : process(std::move(owner)),
        profile(process->tables->profile),
        sink(process->tables, std::move(on_call), Access::Frames::functions),
        replay{profile, sink, profile.intern_event(calls::calls_event()),
               process->resolver.add_frame(calls::untraced_frame())},
        open(replay, profile.threads.intern(-1, -1, ""), end) {}

  // Branches match calls by return address and probes by stack pointer, so neither could end the other's.
  calls::CallStack& fed_from(Source next) {
    if (source != Source::none_yet && source != next)
      throw Error("one replay was fed both branches and entries or exits", "Use a CallReplay for each.");
    source = next;
    return open;
  }

  void branch(calls::Branch::Kind kind, u64 time, u64 from, u64 to, u64 return_address = 0) {
    fed_from(Source::branches).apply({kind, time, process->place(from), process->place(to), return_address});
  }

  const std::shared_ptr<Access::ProcessState> process;
  Profile& profile;
  HandlerSink sink;
  calls::Replay replay;
  calls::CallStack open;
  Source source = Source::none_yet;
};

CallReplay::CallReplay(Process& process, SampleHandler on_call, Start start)
    : state_(std::make_unique<State>(Access::state(process), std::move(on_call),
                                     start == Start::thread_start ? StackEnd::root : StackEnd::call_unseen)) {
}

CallReplay::CallReplay(CallReplay&&) noexcept = default;
CallReplay& CallReplay::operator=(CallReplay&&) noexcept = default;
CallReplay::~CallReplay() = default;

void CallReplay::call(std::uint64_t time, std::uint64_t from, std::uint64_t to,
                      std::uint64_t return_address) {
  state_->branch(calls::Branch::call, time, from, to, return_address);
}

void CallReplay::ret(std::uint64_t time, std::uint64_t from, std::uint64_t to) {
  state_->branch(calls::Branch::ret, time, from, to);
}

void CallReplay::jump(std::uint64_t time, std::uint64_t from, std::uint64_t to) {
  state_->branch(calls::Branch::jump, time, from, to);
}

void CallReplay::enter(std::uint64_t time, std::uint64_t function, std::uint64_t stack_pointer) {
  state_->fed_from(State::Source::probes)
      .enter(time, state_->process->place(function).function, stack_pointer);
}

void CallReplay::leave(std::uint64_t time, std::uint64_t function, std::uint64_t stack_pointer) {
  state_->fed_from(State::Source::probes)
      .leave(time, state_->process->place(function).function, stack_pointer);
}

void CallReplay::gap() { state_->open.gap(); }

void CallReplay::finish(std::uint64_t time) { state_->open.flush(time, StackEnd::call_unseen); }

Stack CallReplay::stack() const {
  return Access::stack(state_->process->tables, {.stack = state_->open.stack(), .end = state_->open.end()},
                       Access::Frames::functions);
}

std::vector<std::uint64_t> CallReplay::return_addresses(std::size_t at_most) const {
  // A chain starts with the instruction in hand, which the caller knows already.
  std::vector<calls::ChainLink> chain;
  state_->open.chain(0, std::min(at_most, SIZE_MAX - 1) + 1, chain);
  std::vector<std::uint64_t> addresses;
  addresses.reserve(chain.size() - 1);
  for (const calls::ChainLink& link : std::span(chain).subspan(1)) addresses.push_back(link.address);
  return addresses;
}

}  // namespace rootward::v1
