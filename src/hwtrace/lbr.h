// Last branch records in call-stack mode: a ring of the newest calls that have not returned.
#pragma once

#include <unordered_map>

#include "formats/perf/records.h"

namespace rootward::branches {

inline bool has_lbr_call_stacks(const perf::Attribute& attribute) {
  return attribute.samples(PERF_SAMPLE_BRANCH_STACK) &&
         (attribute.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) != 0;
}

class LbrStacks {
 public:
  // `depth` is the ring's; 0 if unknown, and then nothing is stitched.
  LbrStacks(u32 depth, bool stitches) : depth_(depth), stitches_(stitches) {}

  // Gives `raw` its user chain, which lasts until the next call.
  void fill(const perf::SampleRecord& record, RawSample& raw);

  void forget(i32 tid) { previous_.erase(tid); }

  // What the user should know about the stacks so far; empty if nothing.
  std::string note() const;

 private:
  struct Calls {
    std::vector<perf::Branch> newest_first;
    std::size_t in_ring = 0;  // The others were borrowed.
    u64 newest_index = 0;
  };

  bool stitch(const perf::SampleRecord& record, Calls& calls);

  u32 depth_;
  bool stitches_;
  bool filled_ring_ = false;
  bool lacked_index_ = false;
  Calls current_;
  std::unordered_map<i32, Calls> previous_;  // By tid.
  std::vector<u64> chain_;
};

}  // namespace rootward::branches
