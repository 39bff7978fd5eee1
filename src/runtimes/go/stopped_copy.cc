// Compiles capture.bpf.h itself.
#include "runtimes/go/stopped_copy.h"

#include "runtimes/go/plan.h"
#include "runtimes/stopped_hooks.h"

namespace rootward::go {
namespace {

using namespace stopped_hooks;  // NOLINT(google-build-using-namespace)
#include "runtimes/go/capture.bpf.h"

}  // namespace

u64 stack_end_in(StoppedThread& thread, const rw_plan& plan, u64 sp) {
  rw_capture capture(thread);
  return rw_go_stack_end(&capture, &plan, sp);
}

void collect_from(StoppedThread& thread, const rw_plan& plan, u64 sp) {
  rw_capture capture(thread);
  rw_go_collect(&capture, &plan, sp);
}

}  // namespace rootward::go
