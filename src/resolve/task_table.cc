#include "resolve/task_table.h"

#include "process/live_process.h"

namespace rootward {
namespace {

// Samples go on arriving for a moment after a thread's exit record.
constexpr u64 kKeepAfterExit = 200'000'000;

void rename_thread(ThreadEntry& entry, const std::string& comm) {
  entry.comm = comm;
  entry.id.reset();
}

void set_exit_time(ThreadEntry& entry, u64 time) {
  if (entry.exit_time != 0) --entry.owner->exited_threads;
  if (time != 0) ++entry.owner->exited_threads;
  entry.exit_time = time;
}

}  // namespace

void TaskTable::on_mapping(const MappingEvent& mapping) {
  ProcessEntry& entry = process_entry(mapping.pid);
  catch_up(entry);
  if (mapping.time >= entry.read_at) entry.process->map(mapping);
  tell_of_runtime(mapping.pid, mapping.time);
}

bool TaskTable::has_runtime(i32 pid) const {
  const auto entry = processes_.find(pid);
  return entry != processes_.end() && !entry->second.process->runtimes().is_empty();
}

void TaskTable::tell_of_runtime(i32 pid, u64 time) const {
  if (listener != nullptr && has_runtime(pid)) listener->on_runtime(pid, time);
}

void TaskTable::tell_of_end(i32 pid, u64 time) const {
  if (listener != nullptr) listener->on_program_end(pid, time);
}

void TaskTable::on_task(const TaskEvent& task) {
  remove_threads_exited_before(task.time);
  if (task.kind == TaskEvent::fork) return fork(task);
  ThreadEntry& entry = thread(task.pid, task.tid);
  if (task.kind == TaskEvent::exit) {
    set_exit_time(entry, std::max<u64>(task.time, 1));
    if (entry.owner->exited_threads == entry.owner->threads) tell_of_end(task.pid, task.time);
    exits_.emplace_back(entry.exit_time, task.tid);
    return;
  }
  rename_thread(entry, task.comm);
  if (task.kind == TaskEvent::exec) {
    catch_up(*entry.owner);
    // Another thread that execs takes over the id of the main thread, which has just exited.
    set_exit_time(entry, 0);
    tell_of_end(task.pid, task.time);
    entry.in_exec = true;
    entry.recent.joiner = {};
    restart_process(task.pid, task.time);
  }
}

ProcessEntry& TaskTable::process_entry(i32 pid) {
  ProcessEntry& entry = processes_[pid];
  if (!entry.process) entry.process = std::make_unique<Process>(shared_, pid);
  return entry;
}

Process& TaskTable::process(i32 pid) {
  ProcessEntry& entry = process_entry(pid);
  catch_up(entry);
  return *entry.process;
}

Process& TaskTable::restart_process(i32 pid, u64 known_since) {
  ProcessEntry& entry = processes_[pid];
  catch_up(entry);
  // The old one must take its settings out of the kernel before the new one puts its own in.
  entry.process.reset();
  entry = {.threads = entry.threads, .exited_threads = entry.exited_threads, .known_since = known_since};
  return process(pid);
}

ThreadEntry& TaskTable::thread(i32 pid, i32 tid) {
  if (const auto known = threads_.find(tid); known != threads_.end()) {
    if (known->second.pid == pid) return known->second;
    remove_thread(tid);
  }
  ThreadEntry& entry = threads_[tid];
  entry.pid = pid;
  entry.owner = &process_entry(pid);
  ++entry.owner->threads;
  if (tid >= 0) entry.comm = tid == 0 ? "swapper" : ":" + std::to_string(tid);
  return entry;
}

void TaskTable::remove_thread(i32 tid) {
  const auto entry = threads_.find(tid);
  if (entry == threads_.end()) return;
  catch_up(*entry->second.owner);
  set_exit_time(entry->second, 0);
  if (--entry->second.owner->threads == 0) processes_.erase(entry->second.pid);
  threads_.erase(entry);
}

void TaskTable::remove_threads_exited_before(u64 time) {
  for (; !exits_.empty() && exits_.front().first + kKeepAfterExit < time; exits_.pop_front()) {
    const auto [exit_time, tid] = exits_.front();
    if (const auto entry = threads_.find(tid);
        entry != threads_.end() && entry->second.exit_time == exit_time)
      remove_thread(tid);
  }
}

void TaskTable::fork(const TaskEvent& task) {
  const auto parent = threads_.find(task.parent_tid);
  const std::string comm = parent != threads_.end() ? parent->second.comm : "";
  ThreadEntry& child = thread(task.pid, task.tid);
  if (!comm.empty()) rename_thread(child, comm);
  set_exit_time(child, 0);
  child.gone_at = 0;
  if (task.pid == task.parent_pid || task.pid != task.tid) return;
  tell_of_end(task.pid, task.time);
  Process& forked = restart_process(task.pid, 0);
  const auto source = processes_.find(task.parent_pid);
  if (source == processes_.end()) return;
  forked.inherit_from(*source->second.process);
  if (source->second.known_since <= task.time) child.owner->known_since = source->second.known_since;
  if (listener != nullptr && has_runtime(task.parent_pid)) listener->on_runtime(task.pid, task.time);
}

Process* TaskTable::running_process(i32 pid) {
  const auto entry = processes_.find(pid);
  if (entry == processes_.end()) return nullptr;
  if (entry->second.known_since < gap_end_) read_running_process(pid);
  return &process(pid);
}

bool TaskTable::can_walk(const RawSample& raw) {
  if (gap_end_ == 0 || raw.pid <= 0 || (raw.capture == nullptr && raw.user_chain.empty())) return true;
  if (raw.sample.time < gap_end_) return false;
  if (thread(raw.pid, raw.tid).owner->known_since < gap_end_) read_running_process(raw.pid);
  return processes_[raw.pid].known_since <= raw.sample.time;
}

void TaskTable::read_running_process(i32 pid) {
  const u64 started = monotonic_now();
  RunningProcess running = describe_running_process(pid);
  Process& fresh = restart_process(pid, running.mappings.empty() ? ~u64{0} : monotonic_now());
  processes_[pid].read_at = started;
  for (const TaskEvent& task : running.threads) rename_thread(thread(pid, task.tid), task.comm);
  for (MappingEvent& mapping : running.mappings) {
    mapping.opened = open_mapped_file(mapping);
    fresh.map(mapping);
  }
  tell_of_runtime(pid, started);
}

void TaskTable::remove_vanished(u64 time) {
  const auto has_vanished = [time](u64& gone_at, i32 id) {
    if (id <= 0 || task_exists(id))
      gone_at = 0;
    else if (gone_at == 0)
      gone_at = monotonic_now();
    return gone_at != 0 && gone_at < time;
  };
  std::vector<i32> vanished;
  for (auto& [tid, entry] : threads_)
    if (has_vanished(entry.gone_at, tid)) vanished.push_back(tid);
  for (const i32 tid : vanished) remove_thread(tid);
  for (auto entry = processes_.begin(); entry != processes_.end();)
    entry = entry->second.threads == 0 && has_vanished(entry->second.gone_at, entry->first)
                ? processes_.erase(entry)
                : std::next(entry);
}

ThreadId TaskTable::id_of(ThreadEntry& entry, i32 tid) {
  if (!entry.id) entry.id = shared_.profile.threads.intern(entry.pid, tid, entry.comm);
  return *entry.id;
}

void TaskTable::forget_stacks() {
  for (auto& [tid, entry] : threads_) {
    entry.id.reset();
    entry.recent.walks = {};
    entry.recent.last_walk = {};
    entry.recent.chains = {};
  }
}

void TaskTable::mark_frames(std::vector<bool>& held) {
  // A process that compiles code for months would otherwise hold frames without end.
  constexpr std::size_t kMostFrames = 250'000;
  for (auto& [tid, entry] : threads_)
    if (entry.owner->process->frames().frames().size() > kMostFrames) entry.recent.joiner = {};
  for (auto& [pid, entry] : processes_) {
    if (entry.process->frames().frames().size() > kMostFrames) entry.process->forget_frames();
    held.resize(shared_.frames.size());
    for (const FrameId frame : entry.process->frames().frames()) held[frame] = true;
  }
}

void TaskTable::forget_frames(std::span<const FrameId> freed) {
  for (auto& [pid, entry] : processes_) entry.process->unread().forget(freed);
}

}  // namespace rootward
