#include "process/process_views.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "process/live_process.h"

namespace rootward {
namespace {

// A loader maps a whole file with its first segment's rights, and then cuts that mapping short.
bool is_unmapped(const MappingEvent& mapping) {
  struct stat status {};
  if (::lstat(map_files_path(mapping).c_str(), &status) == 0 || errno != ENOENT) return false;
  const std::vector<MapsLine> lines = read_process_maps(mapping.pid);
  return std::none_of(lines.begin(), lines.end(), [&](const MapsLine& line) {
    return line.mapping.start == mapping.start &&
           base_name(line.mapping.file.path).starts_with(base_name(mapping.file.path));
  });
}

}  // namespace

void ProcessViews::add_launched(i32 pid) { processes_[pid] = {ProcessView::of(pid)}; }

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
  const bool is_file = mapping.file.path.starts_with('/') && !is_anonymous(mapping.file.path);
  if (known.looked_at == 0 || (is_file && mapping.time > known.looked_at)) {
    const u64 now = monotonic_now();
    ProcessView::Ptr present = ProcessView::of(mapping.pid, known.view);
    // Since it made the mapping, it may have become a set-user-id program with rights that it never had.
    // Only a file that is still mapped shows that it is the same program.
    if (!is_file) return present && present == known.view ? present : ProcessView::of_departed(known.view);
    const bool is_unchanged = known.looked_at != 0 && present == known.view;
    if (!present || (!is_unchanged && is_unmapped(mapping))) return ProcessView::of_departed(known.view);
    known = {present, now, known.has_exited};
  }
  return known.view;
}

}  // namespace rootward
