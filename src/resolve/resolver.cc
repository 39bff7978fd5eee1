#include "resolve/resolver.h"

#include <cmath>

#include "resolve/stack_builder.h"

namespace rootward {

struct Resolver::State {
  State(const SymbolOptions& symbols, Profile& profile, SampleSink& receiver, const RuntimeList& runtimes)
      : sink(receiver),
        shared(symbols.search, profile, runtimes),
        tasks(shared),
        builder(profile.stacks, shared.frames),
        namer(symbols, runtimes) {}

  void name_pending_frames() {
    if (naming_is_deferred || shared.frames.pending.empty()) return;
    namer.name(shared.frames.pending, shared.profile.frames);
    shared.frames.pending.clear();
  }

  SampleSink& sink;
  SharedState shared;
  TaskTable tasks;
  StackBuilder builder;
  FrameNamer namer;
  bool naming_is_deferred = false;
  u64 dropped = 0;
};

Resolver::Resolver(const SymbolOptions& symbols, Profile& profile, SampleSink& sink,
                   const RuntimeList& runtimes)
    : state_(std::make_unique<State>(symbols, profile, sink, runtimes)) {}

Resolver::~Resolver() = default;

void Resolver::on_mapping(const MappingEvent& mapping) {
  if (mapping.pid == kKernelPid) return state_->namer.symbolizer().add_kernel_mapping(mapping);
  state_->tasks.on_mapping(mapping);
}

void Resolver::on_task(const TaskEvent& task) { state_->tasks.on_task(task); }

void Resolver::on_sample(const RawSample& raw) {
  if (state_->tasks.can_walk(raw))
    state_->sink.add(resolve(raw));
  else
    state_->dropped += std::llround(raw.sample.count);
}

Sample Resolver::resolve(const RawSample& raw) {
  State& state = *state_;
  const bool can_walk = state.tasks.can_walk(raw);
  ThreadEntry& entry = state.tasks.thread(raw.pid, raw.tid);
  Sample sample = raw.sample;
  sample.thread = state.tasks.id_of(entry, raw.tid);
  state.builder.build(raw, entry, can_walk, sample);
  state.name_pending_frames();
  return sample;
}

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

void Resolver::defer_naming() { state_->naming_is_deferred = true; }

std::vector<PendingFrame> Resolver::take_pending_frames() {
  return std::exchange(state_->shared.frames.pending, {});
}

void Resolver::on_gap(u64 end) { state_->tasks.on_gap(end); }

u64 Resolver::dropped() const { return state_->dropped; }

bool Resolver::has_ended(ThreadId thread) const {
  return !state_->tasks.has_thread(state_->shared.profile.threads[thread].tid);
}

void Resolver::keep_frames() { state_->shared.frames.keeps_frames = true; }

void Resolver::start_over(u64 time, const Profile& before, std::span<Sample* const> carried) {
  SharedState& shared = state_->shared;
  state_->tasks.remove_vanished(time);
  state_->builder.forget_stacks();
  shared.images.forget_frames();
  const std::vector<PendingFrame> old_frames = shared.frames.forget();
  state_->tasks.forget_ids();

  HashMap<u64, FrameId> new_ids;
  std::vector<FrameId> frames;
  for (Sample* sample : carried) {
    const Thread& thread = before.threads[sample->thread];
    sample->thread = shared.profile.threads.intern(thread.pid, thread.tid, thread.comm);
    before.stacks.frames(std::exchange(sample->stack, kEmptyStack), frames);
    for (const FrameId frame : frames) {
      const auto [id, is_new] = new_ids.insert(frame);
      if (is_new) *id = shared.frames.add(old_frames[frame]);
      sample->stack = shared.profile.stacks.intern(sample->stack, *id);
    }
  }
}

void Resolver::finish() {
  for (std::string& note : state_->namer.symbolizer().take_notes())
    state_->shared.profile.note(std::move(note));
}

}  // namespace rootward
