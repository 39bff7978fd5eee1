#include "resolve/resolver.h"

#include <cmath>
#include <deque>

#include "process/live_process.h"
#include "resolve/chain_interner.h"
#include "unwind/hole_filler.h"
#include "unwind/stack_joiner.h"

namespace rootward {
namespace {

// Samples go on arriving for a moment after a thread's exit record.
constexpr u64 kKeepAfterExit = 200'000'000;

struct ProcessEntry {
  std::unique_ptr<Process> process;
  u32 threads = 0;
  u64 known_since = 0;  // When its mappings were last all known: at its start, or when read from /proc.
  u64 read_at = 0;      // When they were read, if that was after a gap.
  u64 gone_at = 0;
};

struct ThreadEntry {
  i32 pid = 0;
  ProcessEntry* owner = nullptr;
  std::string comm;
  std::optional<ThreadId> id;
  u64 exit_time = 0;
  u64 gone_at = 0;
  bool in_exec = false;  // Its user registers may still be those of the program before.
  StackInterner stacks;
  ChainInterner chains;
  StackJoiner joiner;
};

}  // namespace

struct Resolver::State {
  State(const SymbolOptions& symbols, Profile& target, SampleSink& receiver)
      : profile(target), sink(receiver), machine(symbols.search, target), namer(symbols) {}

  ProcessEntry& process_entry(i32 pid) {
    ProcessEntry& entry = processes[pid];
    if (!entry.process) entry.process = std::make_unique<Process>(machine, pid);
    return entry;
  }

  Process& process(i32 pid) { return *process_entry(pid).process; }

  Process& restart_process(i32 pid, u64 known_since) {
    // The old one must take its settings out of the kernel before the new one puts its own in.
    ProcessEntry& entry = processes[pid];
    entry.process.reset();
    entry = {.threads = entry.threads, .known_since = known_since};
    return process(pid);
  }

  ThreadEntry& thread(i32 pid, i32 tid) {
    if (const auto known = threads.find(tid); known != threads.end()) {
      if (known->second.pid == pid) return known->second;
      remove_thread(tid);
    }
    ThreadEntry& entry = threads[tid];
    entry.pid = pid;
    entry.owner = &process_entry(pid);
    ++entry.owner->threads;
    if (tid >= 0) entry.comm = tid == 0 ? "swapper" : ":" + std::to_string(tid);
    return entry;
  }

  void remove_thread(i32 tid) {
    const auto entry = threads.find(tid);
    if (entry == threads.end()) return;
    if (--entry->second.owner->threads == 0) processes.erase(entry->second.pid);
    threads.erase(entry);
  }

  void remove_threads_exited_before(u64 time) {
    for (; !exits.empty() && exits.front().first + kKeepAfterExit < time; exits.pop_front()) {
      const auto [exit_time, tid] = exits.front();
      if (const auto entry = threads.find(tid);
          entry != threads.end() && entry->second.exit_time == exit_time)
        remove_thread(tid);
    }
  }

  void fork(const TaskEvent& task) {
    const auto parent = threads.find(task.parent_tid);
    const std::string comm = parent != threads.end() ? parent->second.comm : "";
    ThreadEntry& child = thread(task.pid, task.tid);
    if (!comm.empty()) rename(child, comm);
    child.exit_time = 0;
    child.gone_at = 0;
    if (task.pid == task.parent_pid || task.pid != task.tid) return;
    Process& forked = restart_process(task.pid, 0);
    const auto source = processes.find(task.parent_pid);
    if (source == processes.end()) return;
    forked.inherit_from(*source->second.process);
    if (source->second.known_since <= task.time) child.owner->known_since = source->second.known_since;
  }

  // Whether the mappings that the walk of `raw` needs are known.
  bool can_walk(const RawSample& raw) {
    if (gap_end == 0 || raw.pid <= 0 || (raw.capture == nullptr && raw.user_chain.empty())) return true;
    if (raw.sample.time < gap_end) return false;
    if (thread(raw.pid, raw.tid).owner->known_since < gap_end) read_running_process(raw.pid);
    return processes[raw.pid].known_since <= raw.sample.time;
  }

  void read_running_process(i32 pid) {
    const u64 started = monotonic_now();
    RunningProcess running = describe_running_process(pid);
    Process& fresh = restart_process(pid, running.mappings.empty() ? ~u64{0} : monotonic_now());
    processes[pid].read_at = started;
    for (const TaskEvent& task : running.threads) rename(thread(pid, task.tid), task.comm);
    for (MappingEvent& mapping : running.mappings) {
      mapping.opened = open_mapped_file(mapping);
      fresh.map(mapping);
    }
  }

  // For those whose exit we missed. Their samples may still be on their way, until the records have
  // passed the time at which they were found gone.
  void remove_vanished(u64 time) {
    const auto has_vanished = [time](u64& gone_at, i32 id) {
      if (id <= 0 || task_exists(id))
        gone_at = 0;
      else if (gone_at == 0)
        gone_at = monotonic_now();
      return gone_at != 0 && gone_at < time;
    };
    std::vector<i32> vanished;
    for (auto& [tid, entry] : threads)
      if (has_vanished(entry.gone_at, tid)) vanished.push_back(tid);
    for (const i32 tid : vanished) remove_thread(tid);
    for (auto entry = processes.begin(); entry != processes.end();)
      entry = entry->second.threads == 0 && has_vanished(entry->second.gone_at, entry->first)
                  ? processes.erase(entry)
                  : std::next(entry);
  }

  static void rename(ThreadEntry& entry, const std::string& comm) {
    entry.comm = comm;
    entry.id.reset();
  }

  ThreadId id_of(ThreadEntry& entry, i32 tid) {
    if (!entry.id) entry.id = profile.threads.intern(entry.pid, tid, entry.comm);
    return *entry.id;
  }

  // Whether that completed the walk.
  bool fill_holes(const RawSample& raw, Process& code) {
    if (walk.end == StackEnd::root) filler.remember(raw.tid, raw.sample.time, *raw.capture);
    if (walk.end == StackEnd::root || raw.capture->holes.empty()) return false;
    const HoleFiller::LiveProcess live{std::bind_front(&Process::read_live, &code), monotonic_now};
    return filler.fill(code, live, raw.tid, raw.sample.time, *raw.capture, walk);
  }

  void unwind_user_side(const RawSample& raw, ThreadEntry& entry, Sample& sample) {
    const Capture& capture = *raw.capture;
    if (capture.arch == Arch::other || !capture.registers.has(abi_of(capture.arch).sp)) {
      sample.end = StackEnd::unsupported;
      return;
    }
    Process& code = *entry.owner->process;
    const bool is_dump = capture.beyond_copy == StackEnd::dump_end;
    walk_stack(code, capture, walk, is_dump);
    if (raw.chain_end == StackEnd::kernel_only && walk.end != StackEnd::root) return;
    if (is_dump ? entry.joiner.join(code, capture, sample.time, walk) : fill_holes(raw, code))
      sample.flags |= Sample::joined;
    if (capture.open_ended) code.tune_open_stack_bound(capture, walk);
    sample.stack = entry.stacks.intern(profile.stacks, walk.frames);
    sample.end = raw.chain_end == StackEnd::max_stack ? StackEnd::max_stack : walk.end;
  }

  void resolve_user_side(const RawSample& raw, ThreadEntry& entry, Sample& sample) {
    if (raw.capture == nullptr && raw.user_chain.empty()) return;
    Process& code = *entry.owner->process;
    if (entry.in_exec) {
      const u64 pc = raw.capture != nullptr ? raw.capture->registers.pc : raw.user_chain.front();
      entry.in_exec = !raw.kernel_chain.empty() && !code.is_code(pc);
      if (entry.in_exec) {
        sample.end = StackEnd::kernel_only;
        return;
      }
    }
    code.prepare(sample.time, raw.tid);
    if (raw.capture != nullptr) return unwind_user_side(raw, entry, sample);
    const auto [stack, reaches_root] = entry.chains.intern(
        code, profile.stacks, with_leafs_caller(code, raw.user_chain, raw.link_register, mended_chain));
    sample.stack = stack;
    if (reaches_root && (sample.end == StackEnd::chain_end || sample.end == StackEnd::max_stack))
      sample.end = StackEnd::root;
  }

  // Keeps the frames nearest the leaf, as the kernel does.
  void trim(Sample& sample, u32 most_frames) {
    walk.frames.clear();
    for (StackId node = sample.stack; walk.frames.size() < most_frames; node = profile.stacks.parent(node))
      walk.frames.push_back(profile.stacks.frame(node));
    sample.stack = trimmed.intern(profile.stacks, walk.frames);
    sample.end = StackEnd::max_stack;
  }

  void name_pending_frames() {
    if (naming_is_deferred || machine.pending_frames.empty()) return;
    namer.name(machine.pending_frames, profile.frames);
    machine.pending_frames.clear();
  }

  Profile& profile;
  SampleSink& sink;
  Machine machine;
  FrameNamer namer;
  bool naming_is_deferred = false;
  std::unordered_map<i32, ProcessEntry> processes;
  std::unordered_map<i32, ThreadEntry> threads;
  std::deque<std::pair<u64, i32>> exits;  // Time and tid.
  Walk walk;
  HoleFiller filler;
  StackInterner trimmed;
  std::vector<u64> mended_chain;
  u64 gap_end = 0;
  u64 dropped = 0;
};

Resolver::Resolver(const SymbolOptions& symbols, Profile& profile, SampleSink& sink)
    : state_(std::make_unique<State>(symbols, profile, sink)) {}

Resolver::~Resolver() = default;

void Resolver::on_mapping(const MappingEvent& mapping) {
  if (mapping.pid == kKernelPid) return state_->namer.symbolizer().add_kernel_mapping(mapping);
  ProcessEntry& entry = state_->process_entry(mapping.pid);
  if (mapping.time >= entry.read_at) entry.process->map(mapping);
}

void Resolver::on_task(const TaskEvent& task) {
  state_->remove_threads_exited_before(task.time);
  if (task.kind == TaskEvent::fork) return state_->fork(task);
  ThreadEntry& entry = state_->thread(task.pid, task.tid);
  if (task.kind == TaskEvent::exit) {
    entry.exit_time = std::max<u64>(task.time, 1);
    state_->exits.emplace_back(entry.exit_time, task.tid);
    return;
  }
  State::rename(entry, task.comm);
  if (task.kind == TaskEvent::exec) {
    // Another thread that execs takes over the id of the main thread, which has just exited.
    entry.exit_time = 0;
    entry.in_exec = true;
    state_->restart_process(task.pid, task.time);
  }
}

void Resolver::on_sample(const RawSample& raw) {
  if (state_->can_walk(raw))
    state_->sink.add(resolve(raw));
  else
    state_->dropped += std::llround(raw.sample.count);
}

Sample Resolver::resolve(const RawSample& raw) {
  State& state = *state_;
  const bool can_walk = state.can_walk(raw);
  ThreadEntry& entry = state.thread(raw.pid, raw.tid);
  Sample sample = raw.sample;
  sample.thread = state.id_of(entry, raw.tid);
  sample.stack = kEmptyStack;
  sample.end = can_walk ? raw.chain_end : StackEnd::no_binary;
  if (can_walk) state.resolve_user_side(raw, entry, sample);
  for (std::size_t i = raw.kernel_chain.size(); i-- > 0;)
    sample.stack =
        state.profile.stacks.intern(sample.stack, state.machine.kernel_frame(raw.kernel_chain[i], i > 0));
  if (raw.max_frames != 0 && state.profile.stacks.depth(sample.stack) > raw.max_frames)
    state.trim(sample, raw.max_frames);
  state.name_pending_frames();
  return sample;
}

FrameId Resolver::frame_at(i32 pid, u64 address, bool is_return) {
  const FrameId frame = pid == kKernelPid ? state_->machine.kernel_frame(address, is_return)
                                          : state_->process(pid).chain_frame(address, is_return);
  state_->name_pending_frames();
  return frame;
}

FrameId Resolver::add_frame(FrameDescription description) {
  const FrameId frame = state_->machine.add_frame(std::move(description));
  state_->name_pending_frames();
  return frame;
}

ThreadId Resolver::thread(i32 pid, i32 tid) { return state_->id_of(state_->thread(pid, tid), tid); }

Resolver::Code Resolver::code_at(i32 pid, u64 address) { return state_->process(pid).code_at(address); }

void Resolver::name_with(Namer namer) { state_->machine.source_namer = std::move(namer); }

void Resolver::control_capture_with(ProcessControl& control) { state_->machine.control = &control; }

void Resolver::defer_naming() { state_->naming_is_deferred = true; }

std::vector<PendingFrame> Resolver::take_pending_frames() {
  return std::exchange(state_->machine.pending_frames, {});
}

void Resolver::on_gap(u64 end) { state_->gap_end = std::max(state_->gap_end, end); }

u64 Resolver::dropped() const { return state_->dropped; }

bool Resolver::has_ended(ThreadId thread) const {
  return !state_->threads.contains(state_->profile.threads[thread].tid);
}

void Resolver::keep_frames() { state_->machine.keeps_frames = true; }

void Resolver::start_over(u64 time, const Profile& before, std::span<Sample* const> carried) {
  State& state = *state_;

  state.remove_vanished(time);
  for (auto& [tid, entry] : state.threads) {
    entry.id.reset();
    entry.stacks = {};
    entry.chains = {};
    entry.joiner = {};
  }
  state.trimmed = {};
  const std::vector<PendingFrame> old_frames = state.machine.forget_frames();
  for (auto& [pid, entry] : state.processes) entry.process->forget_frames();

  HashMap<u64, FrameId> new_ids;
  std::vector<FrameId> frames;
  for (Sample* sample : carried) {
    const Thread& thread = before.threads[sample->thread];
    sample->thread = state.profile.threads.intern(thread.pid, thread.tid, thread.comm);
    before.stacks.frames(std::exchange(sample->stack, kEmptyStack), frames);
    for (const FrameId frame : frames) {
      const auto [id, is_new] = new_ids.insert(frame);
      if (is_new) *id = state.machine.add_frame(old_frames[frame]);
      sample->stack = state.profile.stacks.intern(sample->stack, *id);
    }
  }
}

void Resolver::finish() {
  for (std::string& note : state_->namer.symbolizer().take_notes()) state_->profile.note(std::move(note));
}

}  // namespace rootward
