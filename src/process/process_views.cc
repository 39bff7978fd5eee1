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

// A program whose files were all known has not been looked at, and may have been started with fewer rights.
ProcessView::Ptr ProcessViews::view_for_child(i32 parent) {
  const auto found = processes_.find(parent);
  if (found == processes_.end()) return nullptr;
  Known& known = found->second;
  if (!std::exchange(known.is_unchecked, false)) return known.view;
  // It may have become a set-user-id program since the fork, so it can only lose our trust here.
  const ProcessView::Ptr present = ProcessView::of(parent, known.view);
  if (present && !present->is_trusted()) known.view = present;
  return known.view;
}

void ProcessViews::on_task(const TaskEvent& task) {
  if (task.pid != task.tid) return;
  if (task.kind == TaskEvent::fork) {
    ProcessView::Ptr inherited = view_for_child(task.parent_pid);
    processes_[task.pid] = {std::move(inherited)};
  }
  if (task.kind == TaskEvent::exec) processes_[task.pid].is_unchecked = true;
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
  const bool is_kernels = mapping.file.path == "[vdso]";
  if (is_kernels && known.view) return known.view;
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
