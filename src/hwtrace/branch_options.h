// How to make samples from branch records, in perf's spellings.
#pragma once

#include <string>

namespace rootward {

struct BranchOptions {
  std::string itrace;
  bool stitch_lbr = false;
  bool branch_stack = false;  // Make a sample of each recorded branch, instead of one for each record.
};

}  // namespace rootward
