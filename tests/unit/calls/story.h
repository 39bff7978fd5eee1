// Drives a CallStack with made-up functions, one nanosecond a step.
#pragma once

#include <algorithm>
#include <map>

#include "calls/call_stack.h"

namespace rootward::calls {

using Lines = std::vector<std::string>;

// Functions whose names start with "k_" are the kernel's, and "_start" is an entry point.
class Story {
 public:
  explicit Story(const std::string& first, u64 budget = kDefaultStackBudget)
      : replay{profile, ended, profile.intern_event(calls_event()),
               profile.frames.add_frame(untraced_frame()), budget},
        stack(replay, 0),
        here_(start(first)) {
    stack.resume(time, here_);
  }

  CodePosition start(const std::string& name) {
    const auto [known, is_new] = functions_.try_emplace(name);
    if (is_new) known->second = profile.frames.add_frame({.lines = {{name}}});
    const u64 base = name.starts_with("k_") ? 0xffffffff80000000 : 0x400000;
    return {base + u64{known->second} * 0x100000, known->second, true, name == "_start"};
  }

  // A place inside the function that no earlier step has used.
  CodePosition inside(const std::string& name) { return moved(start(name), 0x20 * ++places_); }

  // Each gives the place to come back to.
  CodePosition call(const std::string& name) { return branch(Branch::call, start(name)); }
  CodePosition interrupt(const std::string& handler) { return branch(Branch::enter_kernel, start(handler)); }
  CodePosition stop(Branch::Kind kind = Branch::enter_kernel) {
    const Branch last = leaving(kind, {});
    stack.stop(last);
    return moved(last.from, 5);
  }

  void ret(const CodePosition& to) { branch(Branch::ret, to); }
  void jump(const CodePosition& to) { branch(Branch::jump, to); }
  void iret(const CodePosition& to) { branch(Branch::leave_kernel, to); }
  void resume(const CodePosition& to) { stack.resume(++time, here_ = to); }

  // The next branch leaves from exactly there.
  void stand_at(const CodePosition& place) {
    here_ = place;
    stands_ = true;
  }

  CodePosition branch(Branch::Kind kind, const CodePosition& to) {
    const Branch taken = leaving(kind, to);
    stack.apply(taken);
    here_ = to;
    return moved(taken.from, 5);
  }

  std::string path(StackId id, StackEnd end) const {
    std::vector<FrameId> frames;
    profile.stacks.frames(id, frames);
    std::string text = is_truncated(end) ? "[" + std::string(describe(end).name) + "]" : "";
    for (const FrameId frame : frames) {
      if (!text.empty()) text += ';';
      text += profile.frames.function_name(profile.frames.lines(frame)[0].function);
    }
    return text;
  }

  std::string now() const { return path(stack.stack(), stack.end()); }

  // The calls that ended since the last time. "?" stands for an unseen start or end.
  Lines take() {
    Lines lines;
    for (const Sample& call : ended.samples)
      lines.push_back(((call.flags & Sample::start_unseen) != 0 ? "?" : "") + path(call.stack, call.end) +
                      ((call.flags & Sample::end_unseen) != 0 ? "?" : ""));
    ended.samples.clear();
    return lines;
  }

  static CodePosition moved(const CodePosition& place, u64 by) {
    return {place.address + by, place.function};
  }

  Profile profile;
  SampleList ended;
  Replay replay;
  CallStack stack;
  u64 time = 0;

 private:
  Branch leaving(Branch::Kind kind, const CodePosition& to) {
    const CodePosition base = {here_.address & ~u64{0xfffff}, here_.function};
    const CodePosition from =
        std::exchange(stands_, false) ? here_ : moved(base, 0x20 * (++places_ % 0x7fff + 1));
    return {kind, ++time, from, to, from.address + 5};
  }

  std::map<std::string, FrameId> functions_;
  u64 places_ = 0;
  CodePosition here_;
  bool stands_ = false;
};

}  // namespace rootward::calls
