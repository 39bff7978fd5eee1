#include "calls/call_stack.h"

#include <algorithm>

#include "base/text.h"

namespace rootward::calls {
namespace {

// A search that fails walks the whole stack. Each call earns some steps of
// that, so that a senseless trace cannot take quadratic time.
constexpr i64 kFirstSearchCredit = 1 << 24;
constexpr i64 kSearchCreditOfACall = 256;

// Hardware aborts a transaction long before it has made this many calls.
constexpr std::size_t kLongestTransaction = 1 << 20;

constexpr u64 kNearCallLength = 5;

}  // namespace

Event calls_event() { return {"calls", EventKind::calls, Unit::nanoseconds}; }

FrameDescription untraced_frame() { return {.lines = {{"[untraced]"}}}; }

CallStack::CallStack(Replay& replay, ThreadId thread, StackEnd end)
    : replay_(&replay),
      most_open_(std::max<u64>(replay.budget / sizeof(Open), 4)),
      search_credit_(kFirstSearchCredit),
      ended_{.thread = thread, .event = replay.event, .end = end} {}

CallStack::Open& CallStack::push(Kind kind, FrameId function, u64 address) {
  const StackId path =
      kind == Kind::inner ? stack() : replay_->paths.intern(replay_->profile.stacks, stack(), function);
  Open& open = open_.push(most_open_);
  open.start = now_;
  open.stack = path;
  open.function = function;
  open.kind = kind;
  open.in_kernel = is_kernel_address(address);
  search_credit_ += kSearchCreditOfACall;
  return open;
}

void CallStack::push_returning(Kind kind, const CodePosition& to, const Branch& branch) {
  Open& open = push(kind, to.function, to.address);
  open.return_address = branch.return_address;
  open.return_slack = branch.return_slack;
  open.from_first_instruction = branch.from.is_start;
}

// A call whose start was not seen may be one that a gap ended. It is not counted a second time.
bool CallStack::may_span_gap(FrameId function) {
  const auto calls = open_at_gaps_.find(function);
  if (calls == open_at_gaps_.end()) return false;
  if (--calls->second == 0) open_at_gaps_.erase(calls);
  return true;
}

CallStack::Open& CallStack::push_unseen(Kind kind, FrameId function, u64 address) {
  Open& open = push(kind, function, address);
  open.flags = Sample::start_unseen;
  open.counted = !may_span_gap(function);
  return open;
}

void CallStack::push_bottom(const CodePosition& place) {
  Open& open = push_unseen(Kind::bottom, place.function, place.address);
  if (place.is_outermost) {
    ended_.end = StackEnd::root;
    forgotten_ = 0;
    open.flags = 0;
  }
  open.counted &= forgotten_ == 0;
  if (forgotten_ > 0) --forgotten_;
}

void CallStack::discard() {
  open_.set_end(open_.end() - 1);
  if (transaction_ && !open_.empty() && open_.size() == transaction_->untouched) [[unlikely]] {
    transaction_->saved.push_back(open_.back());
    --transaction_->untouched;
  }
}

inline const Sample& CallStack::describe_ended(const Open& open, u64 now, u8 flags) {
  ended_.time = open.start;
  ended_.count = open.counted ? 1 : 0;
  ended_.duration = now - open.start;
  ended_.value = static_cast<i64>(ended_.duration - open.in_callees);
  ended_.stack = open.stack;
  ended_.flags = open.flags | flags | replay_->flags;
  return ended_;
}

void CallStack::pop(u8 flags) {
  const Open open = open_.back();
  const Sample& call = describe_ended(open, now_, flags);
  discard();
  if (!open_.empty()) open_.back().in_callees += open.kind == Kind::inner ? open.in_callees : call.duration;
  if (open.kind == Kind::inner) return;
  if (transaction_) return hold(call);
  replay_->sink.add(call);
}

void CallStack::hold(const Sample& sample) {
  transaction_->held.push_back(sample);
  if (transaction_->held.size() >= kLongestTransaction) commit_transaction();
}

void CallStack::pop_to(std::size_t size, u8 flags) {
  while (open_.size() > size) pop(flags);
}

void CallStack::make_room() {
  if (open_.size() >= most_open_) exceed_budget();
}

void CallStack::exceed_budget() {
  replay_->profile.note("A thread's open calls filled the budget of " + format_size(replay_->budget) +
                        ". They were ended there, and its later stacks are marked as truncated.");
  const auto will_return = [](const Open& open) {
    return open.kind != Kind::tail && open.kind != Kind::inner;
  };
  const u64 forgotten = forgotten_ + std::count_if(open_.begin(), open_.end(), will_return);
  flush(now_, StackEnd::budget);
  forgotten_ = forgotten;
}

void CallStack::prepare(const Branch& branch) {
  advance(branch.time);
  make_room();
  if (search_credit_ < 0) gap();
  if (open_.empty() || open_.back().function != branch.from.function) catch_up(branch);
}

// The branch comes from another function than the innermost open call's. Code fell through into
// it, or the trace leaves out jumps.
void CallStack::catch_up(const Branch& branch) {
  const CodePosition& from = branch.from;
  if (!open_.empty() && open_.back().kind == Kind::untraced) resume(now_, {from.address, from.function});
  if (open_.empty()) return push_bottom(from);
  if (from.is_vague || from.function == open_.back().function) return;
  if (branch.kind != Branch::ret || open_[physical_top()].returns_to(branch.to.address)) push_tail(from);
}

// The innermost open call that has a return address of its own.
std::size_t CallStack::physical_top() const {
  std::size_t index = open_.size() - 1;
  while (index > 0 && open_[index].kind == Kind::tail) --index;
  return index;
}

template <class Matches>
std::optional<std::size_t> CallStack::find_open(Matches matches) {
  for (std::size_t index = open_.size(); index-- > 0;)
    if (matches(open_[index])) return index;
  search_credit_ -= static_cast<i64>(open_.size());
  return std::nullopt;
}

void CallStack::call(const Branch& branch) {
  const CodePosition& to = branch.to;
  if (to.is_start) return push_returning(Kind::call, to, branch);
  // Code calls the next instruction to learn its own address, and never returns from that.
  const u64 next = branch.return_slack == 0 ? branch.return_address : branch.from.address + kNearCallLength;
  if (to.address == 0 || to.address == next) return;
  const bool is_inner = !to.is_vague && to.function == branch.from.function;
  push_returning(is_inner ? Kind::inner : Kind::call, to, branch);
}

void CallStack::ret(const CodePosition& from, const CodePosition& to) {
  const std::size_t top = physical_top();
  if (open_[top].kind != Kind::call || !open_[top].returns_to(to.address)) return return_unmatched(from, to);
  pop_to(top, 0);
}

// Nearly every branch is a plain call, or the return from one. This does just that much, for as
// long as they are, with the top of the stack and the time in registers.
[[gnu::flatten]] const Branch* CallStack::apply_plain(const Branch* branch, const Branch* end) {
  if (open_.empty() || transaction_) return branch;
  Open* top = &open_.back();
  const Open* const bottom = open_.begin();
  const Open* const last = open_.end_of_room() - 1;
  Replay& replay = *replay_;
  u64 now = now_;
  const Branch* const first = branch;
  for (; branch != end && top->function == branch->from.function; ++branch) {
    now = std::max(now, branch->time);
    if (branch->kind == Branch::call && branch->to.is_start && top < last) {
      const StackId path = replay.paths.intern(replay.profile.stacks, top->stack, branch->to.function);
      *++top = {.return_address = branch->return_address,
                .start = now,
                .stack = path,
                .function = branch->to.function,
                .return_slack = branch->return_slack,
                .in_kernel = is_kernel_address(branch->to.address)};
    } else if (branch->kind == Branch::ret && top->kind == Kind::call && top != bottom &&
               top->returns_to(branch->to.address)) {
      top[-1].in_callees += now - top->start;
      open_.set_end(top);
      replay.sink.add(describe_ended(*top--, now, 0));
    } else {
      break;
    }
  }
  open_.set_end(top + 1);
  now_ = now;
  search_credit_ += kSearchCreditOfACall * (branch - first);
  return branch;
}

void CallStack::apply(std::span<const Branch> branches) {
  const Branch* const end = branches.data() + branches.size();
  for (const Branch* next = branches.data(); next != end && (next = apply_plain(next, end)) != end;)
    apply_any(*next++);
}

void CallStack::apply_any(const Branch& branch) {
  prepare(branch);
  switch (branch.kind) {
    case Branch::call: return call(branch);
    case Branch::ret: return ret(branch.from, branch.to);
    case Branch::jump: return jump(branch.to);
    case Branch::enter_kernel: return push_returning(Kind::kernel, branch.to, branch);
    case Branch::leave_kernel: return leave_kernel(branch.to);
  }
}

// A retpoline calls into its own middle, and there overwrites the return address with its
// target. A return thunk drops that address instead, and returns to its caller's caller.
bool CallStack::return_through_retpoline(const CodePosition& to) {
  const bool returned = open_.back().returns_to(to.address);
  const bool is_thunk = open_.back().from_first_instruction;
  pop();
  if (returned) return true;
  const Open& physical = open_[physical_top()];
  if (physical.returns_to(to.address) && !to.is_start) return false;
  const Open top = open_.back();
  if (top.kind == Kind::inner || (is_thunk && top.kind == Kind::call)) {
    discard();
    push_returning(Kind::call, to, {.return_address = top.return_address, .return_slack = top.return_slack});
    open_.back().start = top.start;
    return true;
  }
  if (is_thunk && top.kind == Kind::tail) discard();
  jump(to);
  return true;
}

void CallStack::return_unmatched(const CodePosition& from, const CodePosition& to) {
  if (open_.back().kind == Kind::inner && return_through_retpoline(to)) return;
  const auto match = find_open([&](const Open& open) { return open.returns_to(to.address); });
  const std::size_t top = physical_top();
  const Open physical = open_[top];
  if (physical.kind == Kind::signal && (!match || *match < top)) {
    pop_to(top, 0);
    push_returning(Kind::trampoline, to,
                   {.return_address = physical.return_address, .return_slack = physical.return_slack});
  } else if (match) {
    pop_to(*match, *match == top ? 0 : Sample::end_unseen);
  } else if (physical.kind == Kind::bottom) {
    pop_to(0, 0);
    if (end() == StackEnd::root) ended_.end = StackEnd::call_unseen;
    push_bottom(to);
  } else if (from.is_vague || from.function == open_.back().function) {
    jump(to);
  } else {
    // The call of `from` was not seen, and neither was the way into its caller.
    jump(to);
    push_unseen(Kind::call, from.function, from.address);
    pop();
  }
}

void CallStack::jump(const CodePosition& to) {
  if (to.is_vague || to.function == open_.back().function) return;
  if (to.is_outermost) {
    // The dynamic loader hands over to the program.
    pop_to(0, 0);
    return push_bottom(to);
  }
  if (to.is_start) return push_tail(to);
  // Into the middle of a function that is waiting for a callee: a longjmp or an exception.
  // Code that was only passed through, such as the PLT's common part, waits for nothing.
  const auto waiting = find_open([&](const Open& open) {
    if (open.function != to.function) return false;
    return open.kind != Kind::tail || open.flags == 0 || (&open)[1].kind != Kind::tail;
  });
  if (!waiting) return push_tail(to);
  pop_to(*waiting + 1, *waiting >= physical_top() ? 0 : Sample::end_unseen);
}

// Functions that jump to each other in a circle use no stack, and must not grow ours.
void CallStack::close_tail_cycle(FrameId function) {
  for (std::size_t index = open_.size(); index-- > 0 && open_[index].kind == Kind::tail;)
    if (open_[index].function == function) return pop_to(index, 0);
}

void CallStack::push_tail(const CodePosition& to) {
  close_tail_cycle(to.function);
  to.is_start ? push(Kind::tail, to.function, to.address) : push_unseen(Kind::tail, to.function, to.address);
}

void CallStack::leave_kernel(const CodePosition& to) {
  if (is_kernel_address(to.address)) {
    const auto entry = find_open([](const Open& open) { return open.kind == Kind::kernel; });
    // The kernel also uses iret as a jump that serialises.
    if (entry && *entry > 0 && open_[*entry - 1].in_kernel && *entry == physical_top())
      pop_to(*entry, 0);
    else if (entry && open_[*entry].returns_to(to.address))
      pop_to(*entry, Sample::end_unseen);
    return jump(to);
  }
  const std::size_t top = physical_top();
  Open away;
  while (!open_.empty() && open_.back().in_kernel) {
    away = open_.back();
    const bool returns_here = open_.size() > top || away.kind == Kind::kernel;
    pop(returns_here ? 0 : Sample::end_unseen);
  }
  come_back(away, to);
}

void CallStack::stop(const Branch& branch) {
  prepare(branch);
  if (branch.kind == Branch::ret) pop_to(physical_top(), 0);
  if (!open_.empty()) push_returning(Kind::untraced, {branch.from.address, replay_->untraced}, branch);
}

void CallStack::resume(u64 time, const CodePosition& to) {
  advance(time);
  Open away;
  if (!open_.empty() && open_.back().kind == Kind::untraced) {
    away = open_.back();
    pop();
  }
  come_back(away, to);
}

// The thread left through `away`, and shows up again at `to`.
void CallStack::come_back(const Open& away, const CodePosition& to) {
  if (open_.empty()) return push_bottom(to);
  const std::size_t top = physical_top();
  if (away.returns_to(to.address)) return;
  if (open_[top].kind == Kind::trampoline) {
    const Open interrupted = open_[top];
    pop_to(top, 0);
    if (interrupted.returns_to(to.address)) return;
    if (to.is_start && !to.is_outermost)
      return push_returning(Kind::signal, to, {.return_address = interrupted.return_address});
  }
  if (to.is_outermost) {
    pop_to(0, Sample::end_unseen);
    push_bottom(to);
  } else if (to.is_start) {
    push_returning(Kind::signal, to,
                   {.return_address = away.return_address, .return_slack = away.return_slack});
  } else if (to.function != open_.back().function || to.is_vague) {
    // An untraced callee may have returned past traced calls.
    const auto match = find_open([&](const Open& open) { return open.returns_to(to.address); });
    if (!match) return jump(to);
    pop_to(*match, *match == physical_top() ? 0 : Sample::end_unseen);
  }
}

void CallStack::begin_transaction() {
  if (transaction_) return;
  transaction_ = Transaction{.end = end()};
  if (open_.empty()) return;
  transaction_->untouched = open_.size() - 1;
  transaction_->saved.push_back(open_.back());
}

void CallStack::commit_transaction() {
  if (!transaction_) return;
  for (const Sample& sample : transaction_->held) replay_->sink.add(sample);
  transaction_.reset();
}

void CallStack::abort_transaction() {
  if (!transaction_) return;
  open_.set_end(open_.begin() + transaction_->untouched);
  for (std::vector<Open>& saved = transaction_->saved; !saved.empty(); saved.pop_back())
    open_.push(most_open_) = saved.back();
  ended_.end = transaction_->end;
  transaction_.reset();
}

void CallStack::enter(u64 time, FrameId function, u64 stack_pointer, bool is_tail_call) {
  advance(time);
  make_room();
  while (!open_.empty() && open_.back().stack_pointer < stack_pointer + (is_tail_call ? 0 : 1))
    pop(Sample::end_unseen);
  const bool is_tail = is_tail_call && !open_.empty() && open_.back().stack_pointer == stack_pointer;
  if (is_tail) close_tail_cycle(function);
  push(is_tail ? Kind::tail : Kind::call, function, 0).stack_pointer = stack_pointer;
}

void CallStack::leave(u64 time, FrameId function, u64 stack_pointer) {
  advance(time);
  while (!open_.empty() && open_.back().stack_pointer < stack_pointer) pop(Sample::end_unseen);
  if (open_.empty() || open_.back().stack_pointer != stack_pointer) {
    // If every entry was seen, the call has been counted: its thread switched stacks.
    if (end() == StackEnd::root) return;
    push_unseen(Kind::call, function, 0).counted &= forgotten_ == 0;
    if (forgotten_ > 0) --forgotten_;
    return pop();
  }
  while (!open_.empty() && open_.back().stack_pointer == stack_pointer) pop();
}

void CallStack::count_call(u64 time, FrameId function) {
  advance(time);
  const StackId alone = replay_->paths.intern(replay_->profile.stacks, kEmptyStack, function);
  Sample call = describe_ended({.start = now_, .stack = alone}, now_, Sample::end_unseen);
  call.end = StackEnd::runtime;
  replay_->sink.add(call);
}

void CallStack::land(u64 time, u64 stack_pointer) {
  advance(time);
  while (!open_.empty() && open_.back().stack_pointer <= stack_pointer) pop(Sample::end_unseen);
}

void CallStack::flush(u64 time, StackEnd end) {
  advance(time);
  commit_transaction();
  if (end != StackEnd::trace_gap) open_at_gaps_.clear();
  for (const Open& open : open_)
    if (end == StackEnd::trace_gap && open.kind != Kind::inner) ++open_at_gaps_[open.function];
  pop_to(0, Sample::end_unseen);
  ended_.end = end;
  forgotten_ = 0;
  search_credit_ = std::max(search_credit_, kFirstSearchCredit);
}

void CallStack::inherit(u64 time, const CallStack& parent) {
  flush(time, parent.end());
  open_ = parent.open_;
  forgotten_ = parent.forgotten_;
  for (Open& open : open_) {
    open.start = now_;
    open.in_callees = 0;
    open.flags = Sample::start_unseen;
    open.counted = false;
  }
}

StackEnd CallStack::chain_from(std::size_t size, u64 address, std::size_t max_depth,
                               std::vector<ChainLink>& out) const {
  out.assign(max_depth > 0 ? 1 : 0, {address, false});
  for (std::size_t index = size; index-- > 0;) {
    const Open& open = open_[index];
    if (open.return_address == 0 || open.kind == Kind::inner || open.kind == Kind::untraced) continue;
    if (out.size() >= max_depth) return StackEnd::max_stack;
    out.push_back({open.return_address, open.kind == Kind::call});
  }
  return end();
}

StackEnd CallStack::chain(u64 address, std::size_t max_depth, std::vector<ChainLink>& out) const {
  return chain_from(open_.size(), address, max_depth, out);
}

StackEnd CallStack::late_chain(u64 address, std::size_t max_depth, std::vector<ChainLink>& out) const {
  std::size_t size = open_.size();
  if (is_kernel_address(address)) {
    std::size_t index = size;
    while (index > 0 && open_[index - 1].in_kernel && open_[index - 1].kind != Kind::kernel) --index;
    if (index > 1 && open_[index - 2].in_kernel && open_[index - 1].in_kernel) size = index - 1;
  } else {
    while (size > 0 && open_[size - 1].in_kernel) --size;
  }
  return chain_from(size, address, max_depth, out);
}

}  // namespace rootward::calls
