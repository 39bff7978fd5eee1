// One CPU's or thread's hardware trace, put together from a file's AUXTRACE records.
#pragma once

#include <deque>
#include <set>

#include "formats/perf/observer.h"

namespace rootward::branches {

struct AuxPiece {
  u64 offset = 0;     // In the AUX area.
  u64 reference = 0;  // The time stamp counter when it was drained.
  std::string bytes;
  bool follows_gap = false;
};

// An AUX record: the trace up to `end` was written by then.
struct AuxProgress {
  u64 end = 0;
  u64 time = 0;
  i32 pid = -1;
  i32 tid = -1;
};

struct AuxQueue {
  // The next record's bytes or, if `joined`, all up to the next gap. Nothing at the end.
  std::optional<AuxPiece> take(bool joined);

  u32 cpu = kNoCpu;
  i32 tid = -1;
  bool is_snapshots = false;  // Each record is a copy of the whole ring, and may overlap the one before.
  std::deque<perf::AuxTrace> records;
  std::deque<AuxProgress> progress;
  std::set<u64> losses;  // Offsets at which the ring was full.

 private:
  std::optional<AuxPiece> read_record();

  std::optional<AuxPiece> ahead_;
  std::optional<u64> end_;  // Of the last record, with its padding.
  std::string tail_;        // Its last bytes.
};

}  // namespace rootward::branches
