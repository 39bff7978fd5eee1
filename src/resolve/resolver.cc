#include "resolve/resolver.h"

#include <cmath>

#include "model/label_limit.h"
#include "resolve/walk_batch.h"

namespace rootward {

struct Resolver::State {
  State(const SymbolOptions& symbols, Profile& profile, SampleSink& receiver, const RuntimeList& runtimes)
      : sink(receiver),
        shared(symbols.search, profile, runtimes),
        tasks(shared),
        builder(profile.stacks, shared.frames),
        batch(builder),
        namer(symbols, runtimes) {
    tasks.catch_up = [this](ProcessEntry& process) { batch.catch_up(process); };
    builder.intern_labels = std::bind_front(&State::intern_labels, this);
  }

  LabelSetId intern_labels(const Labels& labels) {
    const bool was_limited = label_limit.note() != nullptr;
    const LabelSetId id = label_limit.intern(labels, shared.profile.labels);
    if (!was_limited && label_limit.note() != nullptr) shared.notes.add(label_limit.note());
    return id;
  }

  void deliver(const Sample& sample) {
    if (threads > 1)
      batch.add_finished(sample);
    else
      sink.add(sample);
  }

  void name_pending_frames() {
    if (shared.frames.pending.empty()) return;
    namer.name(shared.frames.pending, shared.profile.frames);
    shared.frames.pending.clear();
  }

  SampleSink& sink;
  SharedState shared;
  TaskTable tasks;
  StackBuilder builder;
  WalkBatch batch;
  LabelLimit label_limit;
  unsigned threads = 1;
  FrameNamer namer;
  std::size_t most_unnamed = 0;
};

Resolver::Resolver(const SymbolOptions& symbols, Profile& profile, SampleSink& sink,
                   const RuntimeList& runtimes)
    : state_(std::make_unique<State>(symbols, profile, sink, runtimes)) {}

Resolver::~Resolver() = default;

void Resolver::on_mapping(const MappingEvent& mapping) {
  if (mapping.pid != kKernelPid) return state_->tasks.on_mapping(mapping);
  state_->name_pending_frames();
  state_->namer.symbolizer().add_kernel_mapping(mapping);
}

void Resolver::on_task(const TaskEvent& task) { state_->tasks.on_task(task); }

void Resolver::on_sample(const RawSample& raw) {
  if (state_->tasks.can_walk(raw)) {
    if (state_->threads == 1 || raw.capture == nullptr) return state_->deliver(resolve(raw));
    ThreadEntry& entry = state_->tasks.thread(raw.pid, raw.tid);
    Sample sample = raw.sample;
    sample.thread = state_->tasks.id_of(entry, raw.tid);
    return state_->batch.add(raw, entry, sample);
  }
  Profile& profile = state_->shared.profile;
  profile.lost += std::llround(raw.sample.count);
  if (profile.events[raw.sample.event].unit != Unit::nanoseconds) return;
  Sample entry = raw.sample;
  entry.thread = thread(raw.pid, raw.tid);
  mark_unsampled("lost samples", entry);
  state_->deliver(entry);
}

void Resolver::begin_batch(unsigned threads) { state_->threads = threads; }

void Resolver::end_batch() { state_->batch.finish(std::exchange(state_->threads, 1), state_->sink); }

void Resolver::mark_unsampled(std::string_view reason, Sample& entry) {
  entry.stack =
      state_->shared.profile.stacks.intern(kEmptyStack, add_frame({.lines = {{not_sampled_frame(reason)}}}));
  entry.end = StackEnd::not_sampled;
}

Sample Resolver::resolve(const RawSample& raw) {
  State& state = *state_;
  const bool can_walk = state.tasks.can_walk(raw);
  ThreadEntry& entry = state.tasks.thread(raw.pid, raw.tid);
  Sample sample = raw.sample;
  sample.thread = state.tasks.id_of(entry, raw.tid);
  if (raw.capture != nullptr || !raw.user_chain.empty()) state.batch.catch_up(*entry.owner);
  state.builder.build(raw, entry, can_walk, sample);
  if (state.shared.frames.pending.size() > state.most_unnamed) state.name_pending_frames();
  return sample;
}

bool Resolver::list_parked(i32 pid, u32 max_frames, std::vector<Sample>& found) {
  State& state = *state_;
  Process* process = state.tasks.running_process(pid);
  if (process == nullptr) return false;
  process->attach_runtimes();
  process->begin_walk(ProcessRuntimes::kNoCapture);
  std::string kind;
  ThreadId thread = 0;
  process->runtimes().list_parked([&](const ParkedTask& task) {
    if (kind.empty() || kind != task.kind) {
      kind = task.kind;
      thread = state.shared.profile.threads.intern(pid, -1, "[" + kind + "]");
    }
    Sample& sample = found.emplace_back(Sample{.count = static_cast<double>(task.count), .thread = thread});
    if (task.is_runnable) sample.flags |= Sample::runnable;
    state.builder.build_parked(task, *process, max_frames, sample);
  });
  if (state.shared.frames.pending.size() > state.most_unnamed) state.name_pending_frames();
  return true;
}

bool Resolver::has_runtime(i32 pid) const { return state_->tasks.has_runtime(pid); }

void Resolver::tell_of_programs(ProgramListener& listener) { state_->tasks.listener = &listener; }

FrameId Resolver::frame_at(i32 pid, u64 address, bool is_return) {
  const FrameId frame = pid == kKernelPid ? state_->shared.frames.kernel_frame(address, is_return)
                                          : state_->tasks.process(pid).chain_frame(address, is_return);
  state_->name_pending_frames();
  return frame;
}

FrameId Resolver::add_frame(FrameDescription description) {
  const FrameId frame = state_->shared.frames.add(std::move(description));
  state_->name_pending_frames();
  return frame;
}

ThreadId Resolver::thread(i32 pid, i32 tid) {
  return state_->tasks.id_of(state_->tasks.thread(pid, tid), tid);
}

Resolver::Code Resolver::code_at(i32 pid, u64 address) {
  const MappedCode& code = state_->tasks.process(pid).code();
  const auto* range = code.space().find(address);
  if (range == nullptr) return {};
  const std::shared_ptr<Image>& image = range->content->image;
  return {image != nullptr ? image->binary : nullptr, code.locate(address).linked, range->start, range->end};
}

void Resolver::name_with(Namer namer) { state_->shared.frames.source_namer = std::move(namer); }

void Resolver::read_memory_with(OpenMemory open) { state_->shared.open_memory = std::move(open); }

void Resolver::control_capture_with(ProcessControl& control) { state_->shared.control = &control; }

const FrameIds& Resolver::leave_frames_unnamed() {
  state_->shared.frames.keep_frames();
  return state_->shared.frames;
}

void Resolver::name_in_batches() { state_->most_unnamed = 4096; }

void Resolver::name_frames() { state_->name_pending_frames(); }

void Resolver::on_gap(u64 end) { state_->tasks.on_gap(end); }

bool Resolver::has_ended(ThreadId thread) const {
  return !state_->tasks.has_thread(state_->shared.profile.threads[thread].tid);
}

std::vector<FrameId> Resolver::sweep(u64 time, std::span<Sample* const> held) {
  SharedState& shared = state_->shared;
  TaskTable& tasks = state_->tasks;
  tasks.remove_vanished(time);
  tasks.forget_stacks();
  state_->builder.forget_stacks();
  state_->label_limit = {};
  std::vector<bool> is_held;
  tasks.mark_frames(is_held);
  is_held.resize(shared.frames.size());

  const StackTable old_stacks = std::exchange(shared.profile.stacks, {});
  const ThreadTable old_threads = std::exchange(shared.profile.threads, {});
  const LabelTable old_labels = std::exchange(shared.profile.labels, LabelTable(shared.profile.labels[0]));
  std::vector<FrameId> frames;
  for (Sample* sample : held) {
    if (sample->labels != 0) sample->labels = shared.profile.labels.intern(old_labels[sample->labels]);
    const Thread& thread = old_threads[sample->thread];
    sample->thread = shared.profile.threads.intern(thread.pid, thread.tid, thread.comm);
    old_stacks.frames(std::exchange(sample->stack, kEmptyStack), frames);
    for (const FrameId frame : frames) {
      is_held[frame] = true;
      sample->stack = shared.profile.stacks.intern(sample->stack, frame);
    }
  }

  shared.images.release_idle_images();
  std::vector<FrameId> freed = shared.frames.free_unused(
      is_held, [&](const Binary& binary) { return shared.images.contains(binary); });
  tasks.forget_frames(freed);
  return freed;
}

void Resolver::finish() {
  for (std::string& note : state_->namer.symbolizer().take_notes())
    state_->shared.profile.note(std::move(note));
}

}  // namespace rootward
