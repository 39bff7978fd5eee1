// Finds a process's map and jitdump files, which lie where anyone may write.
#pragma once

#include "binary/binary.h"
#include "binary/process_view.h"

namespace rootward::jit {

// "jit-1234.dump". A compiler maps that file to tell profilers of it.
bool is_jitdump_path(std::string_view path);

class LogFiles {
 public:
  // Learns what it can about the process now, since that may soon be gone. `view` is what a
  // live source saw of it, or null.
  LogFiles(const BinarySearch& search, i32 pid, ProcessView::Ptr view = nullptr);

  // An invalid descriptor if there is no such file yet. An error, as a sentence
  // for the user, if there is one that cannot be read or trusted.
  Result<UniqueFd> open_map() const;
  Result<UniqueFd> open_dump(const MappingEvent& marker) const;

  // As the process itself calls it.
  std::string map_path() const;

 private:
  Result<UniqueFd> open_trusted(const std::string& path) const;
  Result<UniqueFd> if_trusted(UniqueFd file, const std::string& path) const;

  std::string symfs_;
  i32 own_pid_;  // In its own pid namespace.
  std::optional<u64> user_;
  std::optional<u64> started_;  // In seconds since 1970.
  ProcessView::Ptr view_;
};

}  // namespace rootward::jit
