#include "os/remote_mounts.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

namespace rootward {
namespace {

bool is_remote_type(std::string_view type) {
  constexpr std::string_view kTypes[] = {"fuse",   "fuseblk", "virtiofs", "nfs",   "nfs4", "cifs",
                                         "smb3",   "9p",      "ceph",     "afs",   "coda", "gpfs",
                                         "lustre", "beegfs",  "pvfs2",    "vboxsf"};
  return std::count(std::begin(kTypes), std::end(kTypes), type.substr(0, type.find('.'))) > 0;
}

// mountinfo writes a space as \040.
std::string without_octal_escapes(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto code =
        text.front() == '\\' && text.size() >= 4 ? parse_unsigned(text.substr(1, 3), 8) : std::nullopt;
    plain += code ? static_cast<char>(*code) : text.front();
    text.remove_prefix(code ? 4 : 1);
  }
  return plain;
}

// The folders that an overlay's options name as its layers.
std::vector<std::string> overlay_layers(std::string_view options) {
  std::vector<std::string> layers;
  for (const std::string_view option : split(options, ','))
    if (option.starts_with("lowerdir") || option.starts_with("upperdir") || option.starts_with("datadir"))
      for (const std::string_view layer : split(option.substr(option.find('=') + 1), ':'))
        layers.push_back(without_octal_escapes(layer));
  return layers;
}

struct StalledDevices {
  std::mutex mutex;
  std::map<u64, u64> until;
};

StalledDevices& stalled_devices() {
  static StalledDevices devices;
  return devices;
}

}  // namespace

RemoteMounts::Ptr RemoteMounts::read(const std::string& pid, const Ptr& host) {
  const auto found = std::make_shared<RemoteMounts>();
  const Result<std::string> text = read_file("/proc/" + pid + "/mountinfo");
  if (!text) return found;
  for (const std::string_view line : split(*text, '\n')) {
    std::string_view after_dash = line.substr(std::min(line.find(" - "), line.size()));
    take_word(after_dash);
    const std::string_view type = take_word(after_dash);
    take_word(after_dash);
    // A container's layers have the paths of the host's mounts.
    const auto is_remote_layer = [&](const std::string& layer) {
      return found->device_under(layer) != 0 || (host && host->device_under(layer) != 0);
    };
    if (type == "overlay" ? std::ranges::none_of(overlay_layers(trim(after_dash)), is_remote_layer)
                          : !is_remote_type(type))
      continue;
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 5) continue;
    const std::size_t colon = fields[2].find(':');
    found->mounts_.push_back({fields[4] == "/" ? "/" : without_octal_escapes(fields[4]) + "/",
                              makedev(parse_unsigned(fields[2].substr(0, colon)).value_or(0),
                                      parse_unsigned(fields[2].substr(colon + 1)).value_or(0))});
  }
  return found;
}

RemoteMounts::Ptr RemoteMounts::of(i32 pid) { return read(std::to_string(pid), own()); }

RemoteMounts::Ptr RemoteMounts::own() {
  static std::mutex mutex;
  static const UniqueFd kChanges(::open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC));
  static Ptr known;
  const std::lock_guard lock(mutex);
  pollfd changed{kChanges.get(), POLLPRI};
  if (::poll(&changed, 1, 0) != 0 || !known) known = read("self", nullptr);
  return known;
}

bool RemoteMounts::has_device(u64 device) const {
  return std::any_of(mounts_.begin(), mounts_.end(),
                     [&](const Mount& mount) { return mount.device == device; });
}

u64 RemoteMounts::device_under(std::string_view path) const {
  const std::string inside = std::string(path) + "/";
  const Mount* innermost = nullptr;
  for (const Mount& mount : mounts_)
    if (inside.starts_with(mount.folder) &&
        (innermost == nullptr || mount.folder.size() >= innermost->folder.size()))
      innermost = &mount;
  return innermost != nullptr ? innermost->device : 0;
}

void mark_stalled(u64 device) {
  constexpr u64 kMinute = 60'000'000'000;
  const std::lock_guard lock(stalled_devices().mutex);
  stalled_devices().until[device] = monotonic_now() + kMinute;
}

bool is_stalled(u64 device) {
  const std::lock_guard lock(stalled_devices().mutex);
  const auto found = stalled_devices().until.find(device);
  return found != stalled_devices().until.end() && monotonic_now() < found->second;
}

}  // namespace rootward
