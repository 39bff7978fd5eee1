// Stand-ins for what the BPF program gives a runtime's capture.bpf.h, so that the same file can be compiled
// as C++, for a thread that stands still. Include that file after this one, in a namespace that uses
// `stopped_hooks`.
#pragma once

#include <cstring>

#include "runtimes/plan.h"
#include "runtimes/stopped_thread.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the names are those of the C side.
#define __noinline inline
#ifndef __always_inline
#define __always_inline inline
#endif

#define RW_DEFINE_LOOP(name, step, count)                          \
  inline u64 name(u64 argument) {                                  \
    for (u32 index = 0; index < (count); ++index)                  \
      if (const u64 result = step(index, argument)) return result; \
    return 0;                                                      \
  }

namespace rootward::stopped_hooks {

constexpr u64 RW_SMALL_BLOCK = 512;

// The hooks read memory without saying whose.
inline thread_local StoppedThread* thread_in_hand = nullptr;

struct rw_capture {
  explicit rw_capture(StoppedThread& thread)
      : sample{{}, thread.registers(), thread.tls_base(), 0, thread.is_main_thread() ? 0 : 1} {
    thread_in_hand = &thread;
  }

  struct {
    struct {
      u32 global_tid = 0;
      u64 time = 0;
    } piece;
    Registers registers;
    u64 tls_base;
    i32 pid;  // The hooks only compare these two.
    i32 tid;
  } sample;
  u32 failed = 0;
  u32 runtime_cost = 0;
  u32 payload_tag = 0;
  std::array<u64, 16> payload{};
};

using rw_handle = rw_capture*;
inline rw_handle rw_handle_of(rw_capture* capture) { return capture; }
inline rw_capture* rw_capture_of(rw_handle handle) { return handle; }

inline void rw_read_within_page(void* to, std::size_t size, u64 address) {
  if (!thread_in_hand->read(address, {static_cast<u8*>(to), size})) std::memset(to, 0, size);
}

inline u64 rw_user_word(u64 address) {
  u64 word = 0;
  rw_read_within_page(&word, sizeof word, address);
  return word;
}

// Like a `void*` of C, it converts to any pointer.
struct PayloadRoom {
  template <class T>
  operator T*() const {  // NOLINT(google-explicit-constructor)
    static_assert(sizeof(T) <= sizeof(rw_capture::payload));
    return new (room) T;
  }

  void* room;
};

inline PayloadRoom rw_begin_payload(rw_capture* capture, u32 tag, u32 /*size*/) {
  capture->payload_tag = tag;
  return {capture->payload.data()};
}

inline void rw_end_payload(rw_capture* capture, const void* payload, u32 size) {
  thread_in_hand->add_payload(capture->payload_tag, {static_cast<const u8*>(payload), size});
}

inline void rw_copy_range(rw_capture* /*capture*/, u64 start, u64 end) {
  thread_in_hand->copy_range(start, end);
}

inline int rw_send_memory(u32 /*global_tid*/, u64 /*time*/, u64 start, u64 end) {
  thread_in_hand->copy_range(start, end);
  return 0;
}

inline int rw_send_range(u32 global_tid, u64 time, u64 start, u64 end) {
  return rw_send_memory(global_tid, time, start, end);
}

inline void rw_add_pieces(rw_capture* /*capture*/, i64 /*pieces*/) {}

}  // namespace rootward::stopped_hooks
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
