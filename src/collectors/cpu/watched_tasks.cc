#include "collectors/cpu/watched_tasks.h"

#include <unistd.h>

#include <algorithm>

#include "capture/ptrace/thread_stopper.h"

namespace rootward {

void WatchedTasks::start() {
  const Target& target = session_.target();
  if (target.is_command()) {
    adopter_ = session_.stopper().helper_pid();
    add_process(session_.child_pid(), adopter_);
    add_threads_of(session_.child_pid());
  }
  for (const i32 pid : target.pids) {
    const std::optional<TaskStat> stat = TaskStat::read(TaskFile(pid, "stat"));
    add_process(pid, stat ? stat->parent : 0);
    add_threads_of(pid);
  }
  for (const i32 tid : target.tids) {
    const Result<i32> pid = process_of(tid);
    if (!pid) continue;
    if (!processes_.contains(*pid)) add_process(*pid, 0).with_all_threads = false;
    add_thread(*pid, tid);
  }
  add_new_tasks(monotonic_now());
  has_started_ = true;
}

WatchedProcess& WatchedTasks::add_process(i32 pid, i32 parent) {
  WatchedProcess& process = processes_.try_emplace(pid, pid, files_).first->second;
  process.rank = ++processes_seen_;
  process.parent = parent;
  return process;
}

void WatchedTasks::add_thread(i32 pid, i32 tid) {
  if (threads_.contains(tid)) return;
  WatchedProcess& process = processes_.at(pid);
  CpuPresence presence(pid, tid);
  const ThreadWeight weight(period_, has_started_ ? 0 : presence.read_clock());
  threads_.emplace(tid, WatchedThread{pid, tid, &process, {pid, tid, "stat"}, std::move(presence), weight});
  ++process.threads;
  ++threads_seen_;
}

// The main thread is added even if it has gone, so that the process is removed with it.
void WatchedTasks::add_threads_of(i32 pid) {
  add_thread(pid, pid);
  for (const i32 tid : threads_of(pid)) add_thread(pid, tid);
}

void WatchedTasks::add_new_tasks(u64 now) {
  const auto is_whole = [this](i32 pid) {
    const auto process = processes_.find(pid);
    return process != processes_.end() && process->second.with_all_threads;
  };
  const auto adopt = [&](const NewTasks::Task& task) {
    if (is_whole(task.pid)) {
      add_thread(task.pid, task.tid);
      return true;
    }
    if (!session_.target().follows_children || task.pid == ::getpid() || processes_.contains(task.pid) ||
        (task.parent != adopter_ && !is_whole(task.parent)))
      return false;
    add_process(task.pid, task.parent);
    add_threads_of(task.pid);
    return true;
  };
  NewTasks::Found found = new_tasks_.look(now);
  // Once ids have wrapped around, a child may come before its parent.
  while (std::erase_if(found.tasks, adopt) > 0) continue;
  if (!found.lacks_threads) return;
  for (const auto& [pid, process] : processes_)
    if (process.with_all_threads) add_threads_of(pid);
}

std::vector<WatchedThread*> WatchedTasks::look(u64 now) {
  add_new_tasks(now);
  std::vector<WatchedThread*> runnable;
  inspected_.clear();
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    WatchedThread& thread = entry->second;
    std::optional<TaskStat> stat = TaskStat::read(thread.stat);
    if (!stat) {
      on_gone(thread, now);
      remove(thread, now);
      entry = threads_.erase(entry);
      continue;
    }
    ++entry;
    if (stat->is_inspector() && !stat->is_dead()) inspected_.push_back(stat->parent);
    // Reading a new program's files takes a while, and is best done while it runs.
    if (ProcessLayout& layout = thread.process->layout;
        stat->start_code > 1 && layout.is_outdated_by(*stat) && layout.refresh(thread.tid, thread.stat, 0))
      tell(thread, now);
    if (!stat->is_runnable()) continue;
    thread.last = std::move(*stat);
    runnable.push_back(&thread);
  }
  return runnable;
}

// The resolver forgets a process with its last thread, so the main one is said to last as long.
void WatchedTasks::remove(const WatchedThread& thread, u64 now) {
  if (thread.told_name && thread.tid != thread.pid) add_event({TaskEvent::exit, now, thread.pid, thread.tid});
  if (--thread.process->threads > 0) return;
  if (thread.process->is_told) add_event({TaskEvent::exit, now, thread.pid, thread.pid});
  processes_.erase(thread.pid);
}

WatchedThread* WatchedTasks::find(i32 tid) {
  const auto thread = threads_.find(tid);
  return thread != threads_.end() ? &thread->second : nullptr;
}

bool WatchedTasks::is_wanted_by_tracer(const WatchedThread& thread) const {
  if (std::ranges::find(inspected_, thread.pid) != inspected_.end()) return true;
  // The count ends a circle that reused ids could make.
  const WatchedProcess* process = thread.process;
  for (std::size_t steps = 0; steps < processes_.size(); ++steps) {
    const auto parent = processes_.find(process->parent);
    if (parent == processes_.end()) break;
    process = &parent->second;
    if (process->layout.is_debugger()) return true;
  }
  return false;
}

void WatchedTasks::tell(WatchedThread& thread, u64 time) {
  WatchedProcess& process = *thread.process;
  const i32 pid = thread.pid;
  ProcessLayout::News news = process.layout.take_news();
  if (news.program) {
    // A birth without a parent voids whatever is known under that id.
    if (!std::exchange(process.is_told, true)) add_event({TaskEvent::fork, time, pid, pid});
    add_event({TaskEvent::exec, time, pid, pid, 0, 0, *news.program});
    if (WatchedThread* main = find(pid)) main->told_name = main->last.comm = *news.program;
  }
  for (MappingEvent& mapping : news.code) {
    mapping.time = time;
    session_.side_band().add_mapping(std::move(mapping), session_.queue());
  }
  if (thread.last.state == 0 || thread.told_name == thread.last.comm) return;
  if (!thread.told_name && thread.tid != pid) add_event({TaskEvent::fork, time, pid, thread.tid, pid, pid});
  thread.told_name = thread.last.comm;
  add_event({TaskEvent::rename, time, pid, thread.tid, 0, 0, thread.last.comm});
}

// Ancestors are read first, so that a child that is waited for meanwhile is not counted twice.
u64 WatchedTasks::cpu_time() const {
  const bool with_children = session_.target().follows_children;
  std::vector<const WatchedProcess*> in_order;
  for (const auto& [pid, process] : processes_)
    if (process.with_all_threads) in_order.push_back(&process);
  std::ranges::sort(in_order, {}, &WatchedProcess::rank);
  const auto adopter =
      adopter_ > 0 && with_children ? TaskStat::read(TaskFile(adopter_, "stat")) : std::nullopt;
  u64 total = adopter ? adopter->children_cpu_time : 0;
  for (const WatchedProcess* process : in_order)
    if (const std::optional<TaskStat> stat = TaskStat::read(process->layout.process_stat()))
      total += stat->cpu_time + (with_children ? stat->children_cpu_time : 0);
  return total;
}

double WatchedTasks::owed() const {
  double total = 0;
  for (const auto& [tid, thread] : threads_) total += thread.weight.owed();
  return total;
}

}  // namespace rootward
