#include "pipeline/branch_observer.h"

namespace rootward {

std::unique_ptr<perf::Observer> make_branch_observer(const perf::FileInfo& /*file*/,
                                                     const BranchOptions& /*options*/, Resolver& /*resolver*/,
                                                     Profile& /*profile*/, SampleSink& /*sink*/) {
  return nullptr;
}

}  // namespace rootward
