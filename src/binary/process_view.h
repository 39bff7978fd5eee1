// The files of a running process, as that process sees them and with its rights.
//
// A process chooses the paths that we open for it: its binaries, the debug files that those name,
// its JIT map. Opened with our own rights, a link or a mount would lead us to any file of the machine.
#pragma once

#include <memory>
#include <vector>

#include "binary/guarded_open.h"
#include "model/events.h"

namespace rootward {

// A handle that touches nothing. Links on the way cannot lead out of the folder `root`.
// `flags` may add O_NOFOLLOW.
UniqueFd locate_in(int root, const std::string& path, int flags, bool follows_links = true);

// Safe to share between threads.
class ProcessView {
 public:
  using Ptr = std::shared_ptr<const ProcessView>;

  // Null if the process has gone. Gives `known` back if that still holds.
  static Ptr of(i32 pid, const Ptr& known = nullptr);

  // For a process that ended before we could look: the rights that it last had, or its parent's, or
  // else those of anyone. It may have dropped them since, so no link is followed.
  static Ptr of_departed(const Ptr& known);

  // Whether it may read all that we may, so that there is nothing to keep from it.
  bool is_trusted() const { return is_trusted_; }

  // Whether its "/" or its mounts are not ours.
  bool has_own_root() const { return root_ != nullptr; }

  u32 user() const { return rights_.user; }

  // For the files that a binary names. A departed child of root may have dropped its rights, and gets none.
  const ProcessView& for_named_files() const { return without_rights_ ? *without_rights_ : *this; }

  // As locate_in().
  UniqueFd locate(const std::string& path, int flags = 0) const;

  // Opens for reading what locate() found, if that is a regular file. Sets errno if not.
  UniqueFd reopen(const UniqueFd& handle) const;

  // The two together. Like locate(), neither hangs on a stalled mount: see guarded_open.h.
  UniqueFd open(const std::string& path) const;
  OpenedFile open_or_copy(const std::string& path) const;

  RemoteMounts::Ptr remote_mounts() const { return remote_mounts_ ? remote_mounts_ : RemoteMounts::own(); }

 private:
  struct Rights {
    u32 user = 0;
    u32 group = 0;
    std::vector<u32> groups{};
    u64 capabilities = 0;

    bool operator==(const Rights&) const = default;
  };

  struct RootId {
    u64 mounts = 0;
    u64 device = 0;
    u64 inode = 0;

    bool operator==(const RootId&) const = default;
  };

  class Borrowed;

  int root() const;
  UniqueFd locate_unguarded(const std::string& path, int flags = 0) const;

  static std::optional<Rights> rights_of(const std::string& pid);
  static std::optional<RootId> root_id_of(const std::string& folder);
  static const Rights& own_rights();

  Rights rights_;
  RootId root_id_;
  std::shared_ptr<UniqueFd> root_;
  RemoteMounts::Ptr remote_mounts_;  // Null if they are ours.
  Ptr without_rights_;
  bool is_trusted_ = false;
  bool follows_links_ = true;
};

// That which a live source saw, or else the process's as it is now. Never null.
ProcessView::Ptr view_of(const MappingEvent& mapping);

}  // namespace rootward
