// Compiles capture.bpf.h itself, over these stand-ins for what the BPF program gives it.
#include "runtimes/go/stopped_copy.h"

#include "runtimes/go/plan.h"

namespace rootward::go {
namespace {

// The hooks read memory without saying whose.
thread_local StoppedThread* thread_in_hand = nullptr;

// NOLINTNEXTLINE(readability-identifier-naming): capture.bpf.h, which is C, names it.
struct rw_capture {
  explicit rw_capture(StoppedThread& thread)
      : sample{thread.registers(), thread.tls_base(), 0, thread.is_main_thread() ? 0 : 1} {
    thread_in_hand = &thread;
  }

  struct {
    Registers registers;
    u64 tls_base;
    i32 pid;  // The hooks only compare these two.
    i32 tid;
  } sample;
  go_thread payload{};
};

void rw_read_within_page(void* to, std::size_t size, u64 address) {
  if (!thread_in_hand->read(address, {static_cast<u8*>(to), size})) std::memset(to, 0, size);
}

u64 rw_user_word(u64 address) {
  u64 word = 0;
  rw_read_within_page(&word, sizeof word, address);
  return word;
}

go_thread* rw_begin_payload(rw_capture* capture, u32 /*tag*/, u32 /*size*/) { return &capture->payload; }

void rw_end_payload(rw_capture* /*capture*/, const go_thread* payload, u32 size) {
  thread_in_hand->add_payload(rw_go_tag, {reinterpret_cast<const u8*>(payload), size});
}

void rw_copy_range(rw_capture* /*capture*/, u64 start, u64 end) { thread_in_hand->copy_range(start, end); }

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): libbpf's names.
#define __noinline inline
#ifndef __always_inline
#define __always_inline inline
#endif
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
#include "runtimes/go/capture.bpf.h"
#undef __noinline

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
