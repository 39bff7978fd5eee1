#include "analysis/profile_copier.h"

#include <algorithm>

#include "base/limits.h"
#include "model/copy_frames.h"
#include "model/labels.h"

namespace rootward {
namespace {

constexpr u32 kNotCopied = ~u32{0};

template <class Make>
u32 copied_once(std::vector<u32>& copies, u32 id, Make make) {
  if (id >= copies.size()) copies.resize(id + 1, kNotCopied);
  if (copies[id] == kNotCopied) copies[id] = make();
  return copies[id];
}

}  // namespace

void ProfileCopier::start(const Profile& source) {
  source_ = &source;
  events_.clear();
  for (std::vector<u32>* copies : {&threads_, &label_sets_, &frames_, &functions_, &strings_})
    copies->clear();
  stacks_.resize(0);
  stacks_.push_back(kEmptyStack);
}

void ProfileCopier::add(const Sample& original) {
  copy_events();
  Sample sample = original;
  sample.event = events_[sample.event];
  sample.stack = copy_stack(sample.stack);
  sample.thread = copied_once(threads_, sample.thread, [&] { return copy_thread(original); });
  sample.labels = copied_once(label_sets_, sample.labels,
                              [&] { return target_.labels.intern(source_->labels[original.labels]); });
  next_.add(sample);
}

void ProfileCopier::add_all(std::span<const Sample> originals) {
  constexpr std::size_t kLookAhead = 8;
  stacks_.resize(source_->stacks.size(), kNotCopied);
  for (std::size_t i = 0; i < originals.size(); ++i) {
    if (i + kLookAhead < originals.size()) __builtin_prefetch(&stacks_[originals[i + kLookAhead].stack]);
    add(originals[i]);
  }
}

ThreadId ProfileCopier::copy_thread(const Sample& sample) {
  const Thread& thread = source_->threads[sample.thread];
  std::string host = thread.host;
  if (options_.name_hosts && host.empty()) {
    // The user's label comes first, since containers and clones often share a host name.
    host = labels_of(sample, *source_)[kHostLabel];
    if (host.empty()) host = only_host(*source_).substr(0, limits::kLongestLabel);
  }
  return target_.threads.intern(thread.pid, thread.tid, thread.comm, host);
}

void ProfileCopier::finish() {
  copy_events();
  target_.lost += source_->lost;
  for (const auto& [name, count] : source_->counters) target_.counters[name] += count;
  for (const std::string& note : source_->notes) target_.note(note);
  for (const auto& [name, value] : source_->properties) add_to_value_list(target_.properties[name], value);
}

void ProfileCopier::copy_events() {
  while (events_.size() < source_->events.size()) {
    Event event = source_->events[events_.size()];
    // Events that share a name but measure different things must not be added up.
    for (;; event.name += "'") {
      const EventId id = target_.intern_event(event);
      if (target_.events[id].kind != event.kind || target_.events[id].unit != event.unit) continue;
      events_.push_back(id);
      break;
    }
  }
}

StackId ProfileCopier::copy_stack(StackId stack) {
  const StackTable& stacks = source_->stacks;
  stacks_.resize(stacks.size(), kNotCopied);
  for (; stacks_[stack] == kNotCopied; stack = stacks.parent(stack)) uncopied_.push_back(stack);
  StackId copy = stacks_[stack];
  for (; !uncopied_.empty(); uncopied_.pop_back()) {
    const FrameId frame = copy_frame(stacks.frame(uncopied_.back()));
    copy = options_.fold_recursion ? push_folded(copy, frame) : target_.stacks.intern(copy, frame);
    stacks_[uncopied_.back()] = copy;
  }
  return copy;
}

FrameId ProfileCopier::copy_frame(FrameId frame) {
  return copied_once(frames_, frame, [&] {
    lines_.clear();
    for (const SourceLine& line : source_->frames.lines(frame))
      if (options_.inline_frames || lines_.empty())
        lines_.push_back({copy_function(line.function), copy_string(line.file), line.line});
    return intern_frame(source_->frames.frame(frame).address, source_->frames.frame(frame).offset, lines_);
  });
}

FunctionId ProfileCopier::copy_function(FunctionId function) {
  return copied_once(functions_, function, [&] {
    const Function& original = source_->frames.function(function);
    const Module& module = source_->frames.module(original.module);
    const ModuleId module_copy = target_.frames.intern_module(
        {copy_string(module.path), copy_string(module.build_id), module.address_bias});
    return target_.frames.intern_function({copy_string(original.name), module_copy, original.kind,
                                           copy_string(original.file), copy_string(original.variant)});
  });
}

StringId ProfileCopier::copy_string(StringId string) {
  return copied_once(strings_, string,
                     [&] { return target_.frames.intern_string(source_->frames.string(string)); });
}

FrameId ProfileCopier::intern_frame(u64 address, u32 offset, std::span<const SourceLine> lines) {
  key_.clear();
  append_raw(key_, address);
  append_raw(key_, offset);
  for (const SourceLine& line : lines) append_raw(key_, std::array{line.function, line.file, line.line});
  const StringId number = frame_keys_.intern(key_);
  return copied_once(frames_by_key_, number,
                     [&] { return target_.frames.add_frame(address, offset, lines); });
}

// Works on functions rather than frames, since a compiler may inline a function into itself.
StackId ProfileCopier::push_folded(StackId stack, FrameId frame) {
  const Frame original = target_.frames.frame(frame);
  const auto pushed = target_.frames.lines(frame);
  called_.resize(target_.frames.function_count());
  lines_.clear();
  for (const SourceLine& line : pushed) {
    if (called_[line.function] && target_.frames.function_name(line.function) != "[unknown]")
      cut_back_to(line.function, stack);
    called_[line.function] = true;
    lines_.push_back(line);
  }
  const bool keeps_address = lines_.front().function == pushed.front().function;
  return target_.stacks.intern(
      stack, intern_frame(keeps_address ? original.address : 0, keeps_address ? original.offset : 0, lines_));
}

// `stack` and `lines_`, an unfinished frame on top of it, lose `function` and all that it called.
void ProfileCopier::cut_back_to(FunctionId function, StackId& stack) {
  const auto is_it = [&](const SourceLine& line) { return line.function == function; };
  if (const auto found = std::find_if(lines_.begin(), lines_.end(), is_it); found != lines_.end()) {
    lines_.erase(found, lines_.end());
    return;
  }
  for (StackId outer = stack; outer != kEmptyStack; outer = target_.stacks.parent(outer)) {
    const auto lines = target_.frames.lines(target_.stacks.frame(outer));
    const auto found = std::find_if(lines.begin(), lines.end(), is_it);
    if (found == lines.end()) continue;
    lines_.assign(lines.begin(), found);
    stack = target_.stacks.parent(outer);
    return;
  }
}

void drop_inline_frames(FrameTable& frames) {
  bool has_any = false;
  for (FrameId id = 0; id < frames.frame_count(); ++id) has_any = has_any || frames.lines(id).size() > 1;
  if (has_any) frames = copy_frames(frames, false);
}

}  // namespace rootward
