// The mounts whose files come from a server, which may stop answering: FUSE, NFS and the like.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace rootward {

// No method accesses the mounted file systems, so none can hang.
class RemoteMounts {
 public:
  using Ptr = std::shared_ptr<const RemoteMounts>;

  // Reads the current mounts. This is cheap for our own process.
  static Ptr own();
  static Ptr of(i32 pid);

  bool empty() const { return mounts_.empty(); }
  bool has_device(u64 device) const;

  // The device of the innermost remote mount that holds `path`, or 0. Links are not followed.
  u64 device_under(std::string_view path) const;

  bool operator==(const RemoteMounts&) const = default;

 private:
  struct Mount {
    std::string folder;  // It ends in a slash.
    u64 device = 0;

    bool operator==(const Mount&) const = default;
  };

  static Ptr read(const std::string& pid, const Ptr& host);

  std::vector<Mount> mounts_;
};

// A device that did not answer is left alone for a minute, so that each of its files does not cost a wait.
void mark_stalled(u64 device);
bool is_stalled(u64 device);

}  // namespace rootward
