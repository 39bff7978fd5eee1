#include "resolve/unread_frames.h"

namespace rootward {

void UnreadFrames::forget(std::span<const FrameId> freed) {
  if (is_empty()) return;
  for (const FrameId frame : freed) interpreters_.erase(frame);
}

void UnreadFrames::clear() {
  interpreters_.clear();
  named_jit_frames_.clear();
  marks_.clear();
}

std::optional<FrameId> UnreadFrames::mark_between(std::optional<FrameId> caller, FrameId callee) {
  const UnreadRuntime* const* found = interpreters_.find(callee);
  if (found == nullptr) return std::nullopt;
  const UnreadRuntime& runtime = **found;
  if (caller) {
    const UnreadRuntime* const* outer = interpreters_.find(*caller);
    if (outer != nullptr && *outer == &runtime) return std::nullopt;
    if (runtime.is_named_by_jit_caller && named_jit_frames_.find(*caller) != nullptr) return std::nullopt;
  }
  const auto [mark, is_new] = marks_.try_emplace(&runtime);
  if (is_new) {
    mark->second = frames_.add(FrameDescription{.lines = {{"[" + runtime.name + ": frames not read]"}},
                                                .module_path = "[" + runtime.name + "]"});
    notes_.add(runtime.note);
  }
  return mark->second;
}

bool UnreadFrames::insert_marks(std::vector<FrameId>& leaf_first) {
  if (is_empty()) return false;
  marked_.clear();
  auto copied = leaf_first.begin();
  // A recursion asks the same question over and over.
  std::optional<std::array<FrameId, 2>> asked;
  std::optional<FrameId> mark;
  for (auto callee = leaf_first.begin(); callee != leaf_first.end(); ++callee) {
    if (!may_be_interpreter_[*callee % may_be_interpreter_.size()]) continue;
    const auto caller = callee + 1;
    if (caller == leaf_first.end())
      mark = mark_between(std::nullopt, *callee);
    else if (const std::array pair{*caller, *callee}; std::exchange(asked, pair) != pair)
      mark = mark_between(*caller, *callee);
    if (!mark) continue;
    marked_.insert(marked_.end(), std::exchange(copied, caller), caller);
    marked_.push_back(*mark);
  }
  if (marked_.empty()) return false;
  marked_.insert(marked_.end(), copied, leaf_first.end());
  std::swap(marked_, leaf_first);
  return true;
}

StackEnd end_with_unread_frames(StackEnd end) {
  const bool is_limit = end == StackEnd::budget || end == StackEnd::dump_end || end == StackEnd::max_stack ||
                        end == StackEnd::no_call_graph;
  return is_limit ? end : StackEnd::unread_runtime;
}

}  // namespace rootward
