#include "capture/process_views.h"

#include "capture/live_process.h"

namespace rootward {

void ProcessViews::on_task(const TaskEvent& task) {
  if (task.pid != task.tid) return;
  if (task.kind == TaskEvent::fork) {
    const auto parent = processes_.find(task.parent_pid);
    processes_[task.pid] = {parent != processes_.end() ? parent->second.view : nullptr};
  }
  // Other threads may outlive the main one.
  if (task.kind == TaskEvent::exit) processes_[task.pid].has_exited = true;
  if (task.time < next_sweep_) return;
  constexpr u64 kSweepInterval = 1'000'000'000;
  next_sweep_ = task.time + kSweepInterval;
  // The record of an exit may have been lost.
  const bool doubts_all = ++sweeps_ % 64 == 0;
  std::erase_if(processes_, [&](const auto& entry) {
    return (entry.second.has_exited || doubts_all) && !task_exists(entry.first);
  });
}

ProcessView::Ptr ProcessViews::at(const MappingEvent& mapping) {
  Known& known = processes_[mapping.pid];
  if (mapping.view) known = {mapping.view, monotonic_now()};
  // It may have changed its user or its root at any time. A JIT's many mappings name no file.
  if (known.looked_at == 0 || (mapping.time > known.looked_at && !is_anonymous(mapping.file.path))) {
    known.looked_at = monotonic_now();
    const ProcessView::Ptr present = ProcessView::of(mapping.pid, known.view);
    known.view = present ? present : ProcessView::of_departed(known.view);
  }
  return known.view;
}

}  // namespace rootward
