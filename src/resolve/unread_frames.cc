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
  for (std::size_t index = 0; index < leaf_first.size(); ++index) {
    marked_.push_back(leaf_first[index]);
    const auto caller = index + 1 < leaf_first.size() ? std::optional(leaf_first[index + 1]) : std::nullopt;
    if (const std::optional<FrameId> mark = mark_between(caller, leaf_first[index])) marked_.push_back(*mark);
  }
  std::swap(marked_, leaf_first);
  return leaf_first.size() != marked_.size();
}

StackEnd end_with_unread_frames(StackEnd end) {
  const bool is_limit = end == StackEnd::budget || end == StackEnd::dump_end || end == StackEnd::max_stack ||
                        end == StackEnd::no_call_graph;
  return is_limit ? end : StackEnd::unread_runtime;
}

}  // namespace rootward
