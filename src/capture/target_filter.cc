#include "capture/target_filter.h"

#include <bpf/bpf.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>

namespace rootward {
namespace {

Result<u64> cgroup_id(int folder) {
  if (folder < 0) return u64{0};
  struct statfs system {};
  struct stat status {};
  if (::fstatfs(folder, &system) != 0 || system.f_type != CGROUP2_SUPER_MAGIC ||
      ::fstat(folder, &status) != 0)
    return Error{"tracing needs a cgroup of version 2", "Give the path of one, or use -p."};
  return u64{status.st_ino};
}

}  // namespace

Result<TargetFilter> TargetFilter::create(const Session& session, bool with_scope) {
  const Target& target = session.target();
  TargetFilter filter;
  if (target.is_command()) filter.roots_[session.child_pid()] = RW_AWAITING_EXEC;
  for (const i32 tid : target.tids) filter.roots_[tid | RW_THREAD_ROOT] = RW_WATCHED_ALONE;
  for (const i32 pid : target.pids) filter.roots_[pid] = RW_WATCHED;
  // What we do to show a hit would be more hits.
  filter.roots_[::getpid()] = RW_IGNORED;
  rw_watch_config& config = filter.config_;
  config.watches_all = !target.is_command() && !target.is_attached();
  config.follows_children = target.follows_children;
  if (!with_scope) return filter;
  RW_ASSIGN(config.cgroup_id, cgroup_id(session.cgroup_descriptor()));
  config.has_cpu_list = !target.cpus.empty();
  for (const int cpu : target.cpus) config.cpus[cpu % RW_MOST_CPUS / 64] |= u64{1} << cpu % 64;
  return filter;
}

Result<> TargetFilter::prepare(BpfObject& object) const {
  object.set_map_size("rw_roots", std::max<std::size_t>(roots_.size(), 1));
  return object.set_constants(".rodata.watch", config_);
}

Result<> TargetFilter::fill(const BpfObject& object) const {
  for (const auto& [key, watch] : roots_)
    if (bpf_map_update_elem(object.map("rw_roots"), &key, &watch, BPF_ANY) != 0)
      return system_error("cannot tell the BPF program what to watch", errno);
  return {};
}

}  // namespace rootward
