// The public files that are mapped again and again, such as the C library.
//
// Looking at a process's rights and opening its file costs more than all else about a short command. For a
// file that is here, neither is needed: whoever maps that path with that identity is given the one that we
// have.
#pragma once

#include <map>

#include "model/events.h"

namespace rootward {

class KnownFiles {
 public:
  // Sets the mapping's `opened` and `view`, or else returns false.
  bool fill_in(MappingEvent& mapping);

  // For a mapping that has them already.
  void add(const MappingEvent& mapping);

  // Closes the files that have not been mapped for a while, which may have been deleted.
  void forget_idle(u64 now);

 private:
  struct Entry {
    std::shared_ptr<UniqueFd> opened;  // Null until it has been mapped twice.
    std::shared_ptr<const ProcessView> view;
    bool was_mapped = true;  // Since the last sweep.
  };

  std::map<std::tuple<std::string, std::string, u64, u64>, Entry, std::less<>> files_;
  std::size_t open_count_ = 0;
  u64 next_sweep_ = 0;
};

}  // namespace rootward
