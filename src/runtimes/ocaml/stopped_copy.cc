// Compiles capture.bpf.h itself.
#include "runtimes/ocaml/stopped_copy.h"

#include "runtimes/ocaml/plan.h"
#include "runtimes/stopped_hooks.h"

namespace rootward::ocaml {
namespace {

using namespace stopped_hooks;  // NOLINT(google-build-using-namespace)

// For all the ancestors of a fiber together. The thread has a budget of its own for each.
#define RW_OCAML_BUDGET (64 << 20)

// Nothing is mapped right above the main thread's stack.
u64 rw_ocaml_main_stack_end(u64 address) {
  constexpr u64 kPage = 4096;
  constexpr u64 kLargestStack = 16 << 20;
  u64 end = address;
  for (std::array<u8, 1> byte{}; end - address < kLargestStack && thread_in_hand->read(end, byte);)
    end = (end / kPage + 1) * kPage;
  return end;
}

#include "runtimes/ocaml/capture.bpf.h"

}  // namespace

u64 stack_end_in(StoppedThread& thread, const rw_plan& plan, u64 sp) {
  rw_capture capture(thread);
  return rw_ocaml_stack_end(&capture, &plan, sp);
}

void collect_from(StoppedThread& thread, const rw_plan& plan, u64 sp) {
  rw_capture capture(thread);
  rw_ocaml_collect(&capture, &plan, sp);
}

}  // namespace rootward::ocaml
