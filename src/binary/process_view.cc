#include "binary/process_view.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"
#include "binary/mapped_file.h"
#include "os/process_status.h"

namespace rootward {
namespace {

constexpr u32 kNobody = 65534;
constexpr u64 kReadAnyFile = 1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH;
constexpr u64 kChangeUser = 1 << CAP_SETUID | 1 << CAP_SETGID;

u64 inode_of(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

// For this thread alone.
void set_effective_capabilities(u64 effective) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[2]{};
  ::syscall(SYS_capget, &header, sets);
  sets[0].effective = static_cast<u32>(effective);
  sets[1].effective = static_cast<u32>(effective >> 32);
  ::syscall(SYS_capset, &header, sets);
}

}  // namespace

// While it lasts, the kernel checks this thread's use of files as it would the process's.
class ProcessView::Borrowed {
 public:
  explicit Borrowed(const ProcessView& view) : is_needed_(!view.is_trusted_) {
    if (!is_needed_) return;
    const Rights& theirs = view.rights_;
    is_exact_ = take_ids(theirs) || theirs.user == own_rights().user;
    set_effective_capabilities(own_rights().capabilities & (theirs.capabilities | ~kReadAnyFile));
  }
  Borrowed(const Borrowed&) = delete;

  ~Borrowed() {
    if (!is_needed_) return;
    const int code = errno;
    take_ids(own_rights());
    set_effective_capabilities(own_rights().capabilities);
    errno = code;
  }

  // False if we may not act as another user.
  bool is_exact() const { return is_exact_; }

 private:
  // The C library's setgroups() would change every thread.
  static bool take_ids(const Rights& rights) {
    if ((own_rights().capabilities & kChangeUser) != kChangeUser) return false;
    const bool has_groups = ::syscall(SYS_setgroups, rights.groups.size(), rights.groups.data()) == 0;
    ::setfsgid(rights.group);
    ::setfsuid(rights.user);
    return has_groups && static_cast<u32>(::setfsuid(rights.user)) == rights.user;
  }

  const bool is_needed_;
  bool is_exact_ = true;
};

UniqueFd locate_in(int root, const std::string& path, int flags, bool follows_links) {
  flags |= O_PATH | O_CLOEXEC;
  open_how how{.flags = static_cast<u64>(flags), .resolve = RESOLVE_NO_MAGICLINKS};
  if (root != AT_FDCWD) how.resolve |= RESOLVE_IN_ROOT;
  if (!follows_links) how.resolve |= RESOLVE_NO_SYMLINKS;
  UniqueFd handle(static_cast<int>(::syscall(SYS_openat2, root, path.c_str(), &how, sizeof how)));
  // Before Linux 5.6, or under a seccomp filter.
  if (handle || (errno != ENOSYS && errno != EPERM)) return handle;
  if (root == AT_FDCWD && follows_links) return UniqueFd(::open(path.c_str(), flags));
  handle.reset(::openat(root, root == AT_FDCWD ? "/" : ".", O_PATH | O_CLOEXEC));
  for (const std::string_view part : split(path, '/')) {
    if (!handle || part == "..") return {};
    handle = UniqueFd(::openat(handle.get(), std::string(part).c_str(), flags | O_NOFOLLOW));
  }
  return handle;
}

std::optional<ProcessView::Rights> ProcessView::rights_of(const std::string& pid) {
  const ProcessStatus status(pid);
  const std::optional<u64> user = status.last_number("Uid");
  const std::optional<u64> group = status.last_number("Gid");
  const std::optional<u64> capabilities = status.last_number("CapEff", 16);
  if (!user || !group || !capabilities) return std::nullopt;
  Rights rights{static_cast<u32>(*user), static_cast<u32>(*group)};
  for (const u64 other : status.numbers("Groups")) rights.groups.push_back(other);
  // Capabilities in another user namespace mean nothing in ours.
  static const u64 kOwnUsers = inode_of("/proc/self/ns/user");
  if (*capabilities != 0 && inode_of("/proc/" + pid + "/ns/user") == kOwnUsers)
    rights.capabilities = *capabilities;
  return rights;
}

const ProcessView::Rights& ProcessView::own_rights() {
  static const Rights kOwn = rights_of("self").value_or(Rights{::geteuid(), ::getegid()});
  return kOwn;
}

std::optional<ProcessView::RootId> ProcessView::root_id_of(const std::string& folder) {
  // The root may be a remote mount, whose server is not to be asked.
  struct statx root {};
  if (::statx(AT_FDCWD, (folder + "/root").c_str(), AT_STATX_DONT_SYNC, STATX_INO, &root) != 0)
    return std::nullopt;
  return RootId{inode_of(folder + "/ns/mnt"), makedev(root.stx_dev_major, root.stx_dev_minor), root.stx_ino};
}

ProcessView::Ptr ProcessView::of(i32 pid, const Ptr& known) {
  static const RootId kOwnRoot = root_id_of("/proc/self").value_or(RootId{});
  const std::string folder = "/proc/" + std::to_string(pid);
  std::optional<Rights> rights = rights_of(std::to_string(pid));
  const std::optional<RootId> root_id = rights ? root_id_of(folder) : std::nullopt;
  // Without the right to trace another user's process, we cannot look at its root.
  if (!rights || (!root_id && errno != EACCES)) return nullptr;
  const RemoteMounts::Ptr mounts = root_id && root_id != kOwnRoot ? RemoteMounts::of(pid) : nullptr;
  if (known && known->follows_links_ && known->rights_ == *rights && known->root_id_ == root_id &&
      (!mounts || *mounts == *known->remote_mounts()))
    return known;

  const auto view = std::make_shared<ProcessView>();
  view->rights_ = std::move(*rights);
  view->root_id_ = root_id.value_or(kOwnRoot);
  view->remote_mounts_ = mounts;
  if (view->root_id_ != kOwnRoot) {
    view->root_ =
        std::make_shared<UniqueFd>(::open((folder + "/root").c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!*view->root_) return nullptr;
  }
  const Rights& own = own_rights();
  const bool is_our_equal =
      view->rights_.user == own.user && (own.capabilities & kReadAnyFile & ~view->rights_.capabilities) == 0;
  // It takes CAP_SYS_ADMIN to get out of a container.
  view->is_trusted_ =
      is_our_equal && (!view->root_ || (view->rights_.capabilities >> CAP_SYS_ADMIN & 1) != 0);
  return view;
}

ProcessView::Ptr ProcessView::of_departed(const Ptr& known) {
  if (known && !known->follows_links_) return known;
  const auto view = known ? std::make_shared<ProcessView>(*known) : std::make_shared<ProcessView>();
  const Rights& own = own_rights();
  const bool is_ordinary = own.user != 0 && (own.capabilities & kReadAnyFile) == 0;
  if (!known) view->rights_ = is_ordinary ? own : Rights{kNobody, kNobody};
  view->is_trusted_ = view->follows_links_ = false;
  if (view->rights_.user == 0) {
    const auto stranger = std::make_shared<ProcessView>(*view);
    stranger->rights_ = {kNobody, kNobody};
    view->without_rights_ = stranger;
  }
  return view;
}

ProcessView::Ptr view_of(const MappingEvent& mapping) {
  const ProcessView::Ptr view = mapping.view ? mapping.view : ProcessView::of(mapping.pid);
  return view ? view : ProcessView::of_departed(nullptr);
}

int ProcessView::root() const { return root_ ? root_->get() : AT_FDCWD; }

UniqueFd ProcessView::locate(const std::string& path, int flags) const {
  return open_if_answering({path, root(), *remote_mounts()}, [&] { return locate_unguarded(path, flags); });
}

UniqueFd ProcessView::open(const std::string& path) const {
  return open_if_answering({path, root(), *remote_mounts()}, [&] { return reopen(locate_unguarded(path)); });
}

OpenedFile ProcessView::open_or_copy(const std::string& path) const {
  return rootward::open_or_copy({path, root(), *remote_mounts()},
                                [&] { return reopen(locate_unguarded(path)); });
}

UniqueFd ProcessView::locate_unguarded(const std::string& path, int flags) const {
  errno = ENOENT;
  if (!path.starts_with('/')) return {};
  const Borrowed borrowed(*this);
  return locate_in(root(), path, flags, follows_links_);
}

UniqueFd ProcessView::reopen(const UniqueFd& handle) const {
  struct stat status {};
  struct statfs system {};
  if (!handle || ::fstat(handle.get(), &status) != 0 || ::fstatfs(handle.get(), &system) != 0) return {};
  const Borrowed borrowed(*this);
  const bool is_in_group = status.st_gid == rights_.group ||
                           std::count(rights_.groups.begin(), rights_.groups.end(), status.st_gid) > 0;
  const mode_t needed = status.st_uid == rights_.user ? S_IRUSR : is_in_group ? S_IRGRP : S_IROTH;
  errno = EACCES;
  // /proc/self is open to us whatever rights we take.
  if (system.f_type == PROC_SUPER_MAGIC || (!borrowed.is_exact() && (status.st_mode & needed) == 0))
    return {};
  return open_regular_file("/proc/self/fd/" + std::to_string(handle.get()));
}

}  // namespace rootward
