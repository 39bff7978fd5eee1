// read_process_memory(). Reading a page that is not in memory makes us wait for its file's server.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <unordered_map>

#include "os/process_status.h"
#include "os/remote_mounts.h"
#include "os/timed_helper.h"
#include "process/live_process.h"

namespace rootward {
namespace {

struct RemoteRange {
  u64 start = 0;
  u64 end = 0;
  u64 device = 0;
};

std::vector<RemoteRange> find_remote_ranges(i32 pid) {
  const auto mount_namespace = [](const std::string& process) {
    char link[64];
    return std::string(
        link, std::max<ssize_t>(0, ::readlink(("/proc/" + process + "/ns/mnt").c_str(), link, sizeof link)));
  };
  const bool has_our_mounts = mount_namespace(std::to_string(pid)) == mount_namespace("self");
  const RemoteMounts::Ptr mounts = has_our_mounts ? RemoteMounts::own() : RemoteMounts::of(pid);
  std::vector<RemoteRange> ranges;
  if (mounts->empty()) return ranges;
  for (const MapsLine& line : read_process_maps(pid))
    if (const MappingEvent& mapping = line.mapping; mounts->has_device(mapping.file.device))
      ranges.push_back({mapping.start, mapping.start + mapping.length, mapping.file.device});
  return ranges;
}

// The device of a remote file that is mapped somewhere in the range, or 0. Reads are far too frequent
// to look at the process's mappings for each.
u64 remote_device_in(i32 pid, u64 start, u64 size) {
  constexpr u64 kLifetime = 500'000'000;
  thread_local std::unordered_map<i32, std::vector<RemoteRange>> known;
  thread_local u64 expiry = 0;
  if (const u64 now = monotonic_now(); now >= expiry) {
    known.clear();
    expiry = now + kLifetime;
  }
  if (!known.contains(pid)) {
    // `pid` may be one of many threads.
    const auto leader =
        static_cast<i32>(ProcessStatus(std::to_string(pid)).last_number("Tgid").value_or(pid));
    if (!known.contains(leader)) known[leader] = find_remote_ranges(pid);
    known[pid] = known.at(leader);
  }
  for (const RemoteRange& range : known[pid])
    if (range.start < start + size && start < range.end) return range.device;
  return 0;
}

// How many bytes from `start` on lie in pages that the process has in memory, up to `size`.
u64 resident_bytes(i32 pid, u64 start, u64 size) {
  constexpr u64 kPresent = u64{1} << 63;
  const u64 page = ::sysconf(_SC_PAGESIZE);
  const u64 first = start / page;
  std::vector<u64> entries((start % page + size + page - 1) / page);
  const UniqueFd map(::open(fmt::format("/proc/{}/pagemap", pid).c_str(), O_RDONLY | O_CLOEXEC));
  if (::pread(map.get(), entries.data(), entries.size() * sizeof(u64),
              static_cast<off_t>(first * sizeof(u64))) < 0)
    return 0;
  const u64 pages =
      std::find_if(entries.begin(), entries.end(), [](u64 entry) { return (entry & kPresent) == 0; }) -
      entries.begin();
  return pages == 0 ? 0 : std::min(size, pages * page - start % page);
}

std::size_t read_unguarded(i32 pid, u64 address, std::span<u8> into) {
  const iovec local{into.data(), into.size()};
  const iovec remote{reinterpret_cast<void*>(address), into.size()};
  return std::max<ssize_t>(0, ::process_vm_readv(pid, &local, 1, &remote, 1, 0));
}

// The helper's read brings the pages into the process, where they are then safe for us to read.
void bring_in_pages(i32 pid, u64 address, std::span<u8> into, u64 device) {
  if (!is_stalled(device) &&
      !run_in_timed_helper({}, [&](const auto& /*on_progress*/) { read_unguarded(pid, address, into); }))
    mark_stalled(device);
}

}  // namespace

std::size_t read_process_memory(i32 pid, u64 address, std::span<u8> into) {
  const u64 device = remote_device_in(pid, address, into.size());
  if (device != 0 && resident_bytes(pid, address, into.size()) < into.size()) {
    bring_in_pages(pid, address, into, device);
    if (is_stalled(device)) into = into.first(resident_bytes(pid, address, into.size()));
    errno = ETIMEDOUT;
  }
  return read_unguarded(pid, address, into);
}

}  // namespace rootward
