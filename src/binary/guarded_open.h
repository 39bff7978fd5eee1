// Opens files for a recorder, which must not hang when a FUSE or network mount stops answering.
#pragma once

#include <functional>
#include <optional>

#include "os/file.h"
#include "os/remote_mounts.h"

namespace rootward {

// What tells one content of a file from another, short of reading it.
struct FileVersion {
  // All zeros if `fd` is not open.
  static FileVersion of(int fd);

  bool operator==(const FileVersion&) const = default;

  u64 inode = 0;
  u64 size = 0;
  u64 changed = 0;  // Nanoseconds since 1970.
};

struct OpenedFile {
  UniqueFd fd;
  FileVersion version{};  // Of the original, where `fd` is a copy.
};

// A path, with the root and the mounts that it is looked up in.
struct GuardedPath {
  const std::string& path;
  int root;  // Or AT_FDCWD.
  const RemoteMounts& mounts;
};

// In both, `open` opens the path. Where that may reach a server, a helper process tries it first, and
// they fail with ETIMEDOUT if the helper gets no answer.

// Gives a copy in memory of a remote file, unless it is very large, so that later reads cannot hang.
OpenedFile open_or_copy(const GuardedPath& where, const std::function<UniqueFd()>& open);

// For a caller that needs the file itself.
UniqueFd open_if_answering(const GuardedPath& where, const std::function<UniqueFd()>& open);

// Like realpath(), but it asks no server: nothing if the path leads nowhere, or through a remote mount.
std::optional<std::string> local_real_path(const std::string& path);

// A file in memory with the same bytes, or an invalid descriptor.
UniqueFd copy_to_memory(int fd);

}  // namespace rootward
