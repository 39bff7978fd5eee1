// SPDX-License-Identifier: MIT OR GPL-2.0-only
// OCaml 5 runs on fibers, whose stacks are blocks of the C heap, and calls C on the thread's own stack.
// Whichever the thread is on, this copies the others: the C stack, the current fiber and its ancestors.
#pragma once

#ifndef __cplusplus  // runtimes/stopped_hooks.h and stopped_copy.cc stand in for these.
#include "bpf/payload.bpf.h"
#endif
#include "runtimes/ocaml/plan.h"

// The registers in which OCaml code has the domain's state, in which it may keep its stack pointer while it
// calls C, and in which the runtime has the fiber that it is about to leave.
#ifdef __aarch64__
enum { RW_OCAML_STATE = 28, RW_OCAML_KEPT_SP = 19, RW_OCAML_OTHER_KEPT_SP = 29 };
enum { RW_OCAML_LEFT = 2, RW_OCAML_OTHER_LEFT = 9 };
#elif defined(__cplusplus)
enum { RW_OCAML_STATE = x86_64::r14, RW_OCAML_KEPT_SP = x86_64::rbx, RW_OCAML_OTHER_KEPT_SP = x86_64::r13 };
enum { RW_OCAML_LEFT = x86_64::rsi, RW_OCAML_OTHER_LEFT = x86_64::rcx };
#else  // The same, in the order of pt_regs.
enum { RW_OCAML_STATE = 1, RW_OCAML_KEPT_SP = 5, RW_OCAML_OTHER_KEPT_SP = 2 };
enum { RW_OCAML_LEFT = 13, RW_OCAML_OTHER_LEFT = 11 };
#endif

#define RW_OCAML_LARGEST_FIBER (8ULL << 30)
#define RW_OCAML_MOST_STEPS 8192

// How many words below the link are searched for a stack pointer that C has saved.
#define RW_OCAML_SAVED_WORDS 64

// The C stack is searched for a link in chunks, over a length that leaves room for Unix.read's buffer.
#define RW_OCAML_CHUNK 128ULL
#define RW_OCAML_CHUNKS 1024

// Estimates in nanoseconds.
#define RW_OCAML_STEP_COST 50
#define RW_OCAML_FIBER_COST 500

// What the loops share.
struct ocaml_walk {
  __u64 time;
  __u32 global_tid;
  __u32 pieces;
  __u32 failed;
  __u32 cost;
  __u64 sp;
  __u64 room;   // What is left of the byte budget.
  __u64 fiber;  // The next to be copied, or 0.
  __u64 start;  // The lowest place at which the current fiber may have been left.
  __u64 link;   // The next to be searched for a parent, or 0.
  __u64 word;   // How far that search has come.
  struct {
    __u64 start;
    __u64 end;
  } c_stack, current, header;  // What the hook itself is to copy: the last two are of the current fiber.
  __u64 chunk[RW_OCAML_CHUNK / sizeof(__u64)];
};

#ifdef __cplusplus
static inline struct ocaml_walk* rw_ocaml_walk(void) {
  thread_local ocaml_walk walk;
  return &walk;
}
#else
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ocaml_walk);
} rw_ocaml_walks SEC(".maps");

static __always_inline struct ocaml_walk* rw_ocaml_walk(void) {
  const __u32 zero = 0;
  return bpf_map_lookup_elem(&rw_ocaml_walks, &zero);
}

#define RW_OCAML_BUDGET rw_config.stack_budget

// 0 if `address` is not on the main thread's stack.
static __always_inline __u64 rw_ocaml_main_stack_end(__u64 address) {
  const __u64 end = BPF_CORE_READ(rw_current_task(), mm, start_stack) + sizeof(__u64);
  return end - address < 128 << 20 ? end : 0;
}
#endif

// The end of the fiber's stack if that holds `sp`, or else 0.
__noinline __u64 rw_ocaml_end_of(__u64 fiber, __u64 sp) {
  const __u64 handler = rw_user_word(fiber + OCAML_FIBER_HANDLER);
  return fiber < sp && sp <= handler && handler - fiber < RW_OCAML_LARGEST_FIBER
             ? handler + OCAML_HANDLER_SIZE
             : 0;
}

// The domain's state; 0 if the thread has let go of its domain, as it does before it waits.
__noinline __u64 rw_ocaml_state(rw_handle handle, __u64 sp, __u64 tls_offset, __u64 fiber_offset,
                                __u64 link_offset) {
  const struct rw_capture* capture = rw_capture_of(handle);
  if (!capture) return 0;
  if (tls_offset && capture->sample.tls_base) return rw_user_word(capture->sample.tls_base + tls_offset);
  // The threads of one domain take turns with its state, so the register may be of no use any more.
  const __u64 state = capture->sample.registers[RW_OCAML_STATE];
  const int is_ours = rw_ocaml_end_of(rw_user_word(state + fiber_offset), sp) ||
                      rw_user_word(state + link_offset) - sp < 4096;
  return is_ours ? state : 0;
}

__noinline __u64 rw_ocaml_find_end(rw_handle handle, __u64 sp, __u64 tls_offset, __u64 fiber_offset,
                                   __u64 link_offset) {
  const __u64 state = rw_ocaml_state(handle, sp, tls_offset, fiber_offset, link_offset);
  const struct rw_capture* capture = rw_capture_of(handle);
  if (!state || !capture) return 0;
  const __u64 end = rw_ocaml_end_of(rw_user_word(state + fiber_offset), sp);
  if (end) return end;
  // The runtime makes another fiber the current one a moment before it moves the stack pointer.
  __u64 left = capture->sample.registers[RW_OCAML_LEFT];
  if (rw_user_word(left) != sp) left = capture->sample.registers[RW_OCAML_OTHER_LEFT];
  return rw_user_word(left) == sp ? rw_ocaml_end_of(left, sp) : 0;
}

// The verifier checks a hook once for each place in which its plan may be, so both leave all that they can to
// global functions.
static __always_inline __u64 rw_ocaml_stack_end(struct rw_capture* capture, const struct rw_plan* tagged,
                                                __u64 sp) {
  const struct ocaml_plan* plan = (const struct ocaml_plan*)tagged->words;
  return rw_ocaml_find_end(rw_handle_of(capture), sp, plan->tls_offset, plan->fiber, plan->link);
}

// A C library puts a thread's control block at the top of its stack.
static __always_inline __u64 rw_ocaml_c_stack_end(__u64 address, __u64 tls_base, __u64 is_main_thread) {
  const __u64 end = is_main_thread ? rw_ocaml_main_stack_end(address) : 0;
  return end ? end : tls_base - address < 1ULL << 30 ? tls_base : 0;
}

// Only the newest link of a thread agrees with its fiber about where that was left.
__noinline int rw_ocaml_is_link(__u64 link, __u64 fiber, __u64 sp) {
  const __u64 handler = rw_user_word(fiber + OCAML_FIBER_HANDLER);
  const __u64 older = rw_user_word(link + OCAML_LINK_OLDER);
  return rw_user_word(fiber) == sp && handler - sp < RW_OCAML_LARGEST_FIBER &&
         (link < fiber || link > handler) && (!older || older > link);
}

// The search runs from the outer end, near which the link is unless C has called back. It gives 1 if it finds
// none.
static __always_inline __u64 rw_ocaml_try_chunk(__u32 index, __u64 end) {
  struct ocaml_walk* walk = rw_ocaml_walk();
  const __u64 chunk = (end & ~(RW_OCAML_CHUNK - 1)) - (index + 1) * RW_OCAML_CHUNK;
  if (!walk || chunk + RW_OCAML_CHUNK <= walk->sp) return 1;
  walk->cost += RW_OCAML_STEP_COST;
  __u64* words = walk->chunk;
  rw_read_within_page(words, RW_OCAML_CHUNK, chunk);
  for (__u32 at = 0; at < RW_OCAML_CHUNK / sizeof *words; at += 2)
    if (words[at + 1] - words[at] - 1 < RW_OCAML_LARGEST_FIBER &&
        rw_ocaml_is_link(chunk + at * sizeof *words, words[at], words[at + 1]))
      return chunk + at * sizeof *words;
  return 0;
}

RW_DEFINE_LOOP(rw_ocaml_find_link, rw_ocaml_try_chunk, RW_OCAML_CHUNKS)

static __always_inline void rw_ocaml_consider(struct ocaml_walk* walk, __u64 sp) {
  if (sp > walk->fiber && sp < walk->start) walk->start = sp;
}

// A call of C that cannot allocate leaves the stack pointer only in a register, which C may have saved. A
// value that only looks like it costs a larger copy, and no more.
static __always_inline __u64 rw_ocaml_try_saved(__u32 index, __u64 link) {
  struct ocaml_walk* walk = rw_ocaml_walk();
  const __u64 slot = link - (index + 1) * sizeof(__u64);
  if (!walk || slot < walk->sp) return 1;
  rw_ocaml_consider(walk, rw_user_word(slot));
  return 0;
}

RW_DEFINE_LOOP(rw_ocaml_find_saved_sp, rw_ocaml_try_saved, RW_OCAML_SAVED_WORDS)

static __always_inline void rw_ocaml_send(struct ocaml_walk* walk, __u64 start, __u64 end) {
  const __u64 size = end - start < walk->room ? end - start : walk->room;
  const int pieces = rw_send_range(walk->global_tid, walk->time, start, start + size);
  walk->room -= size;
  walk->failed |= (__u32)pieces >> 31;
  walk->pieces += pieces;
  walk->cost += RW_OCAML_FIBER_COST / 2 + size / 16;
}

// The continuation that a record of one local root at `address` holds, or 0.
__noinline __u64 rw_ocaml_continuation_at(__u64 address) {
  if (rw_user_word(address) != 1 || rw_user_word(address + 8) != 1) return 0;
  const __u64 variable = rw_user_word(address + 16);
  if (variable - address + OCAML_ROOT_WORDS * 8 > 2 * OCAML_ROOT_WORDS * 8) return 0;
  const __u64 value = rw_user_word(variable);
  return (rw_user_word(value - 8) & 0xff) == OCAML_CONTINUATION_TAG ? value : 0;
}

// Copies one fiber, or else tries one word above a link for a parent that a callback has taken away.
static __always_inline __u64 rw_ocaml_step(__u32 index __attribute__((unused)),
                                           __u64 nothing __attribute__((unused))) {
  struct ocaml_walk* walk = rw_ocaml_walk();
  if (!walk || walk->failed || !walk->room) return 1;
  const __u64 fiber = walk->fiber;
  if (fiber) {
    const __u64 sp = rw_user_word(fiber);
    const __u64 end = rw_ocaml_end_of(fiber, sp);
    walk->fiber = 0;
    if (!end) return 0;
    rw_ocaml_send(walk, fiber, fiber + sizeof sp);
    rw_ocaml_send(walk, sp, end);
    walk->fiber = rw_user_word(end - OCAML_HANDLER_SIZE + OCAML_HANDLER_PARENT);
    return 0;
  }
  // The oldest link is that of the thread's start.
  const __u64 older = rw_user_word(walk->link + OCAML_LINK_OLDER);
  if (!older) return 1;
  walk->cost += RW_OCAML_STEP_COST;
  const __u64 continuation = rw_ocaml_continuation_at(walk->link + walk->word * sizeof(__u64));
  if (continuation) {
    rw_ocaml_send(walk, continuation - sizeof(__u64), continuation + sizeof(__u64));
    walk->fiber = rw_user_word(continuation) - 1;
  }
  if (!continuation && ++walk->word < OCAML_ROOT_WORDS) return 0;
  walk->link = older;
  walk->word = 0;
  return 0;
}

RW_DEFINE_LOOP(rw_ocaml_send_ancestors, rw_ocaml_step, RW_OCAML_MOST_STEPS)

// Fills in the walk's link, its current fiber, and the start of what is to be copied of that.
__noinline int rw_ocaml_find_fiber(__u64 link, __u64 fiber, __u64 kept_sp, __u64 other_kept_sp) {
  struct ocaml_walk* walk = rw_ocaml_walk();
  if (!walk) return 0;
  walk->link = link;
  walk->fiber = fiber;
  walk->start = walk->sp;
  if (rw_ocaml_end_of(fiber, walk->sp)) return 0;
  // A fiber that has grown is in the link first, and becomes the current one once its old stack is freed.
  const __u64 linked = rw_user_word(link);
  if (linked != fiber && rw_ocaml_is_link(link, linked, rw_user_word(link + OCAML_LINK_SP)) &&
      rw_user_word(linked + OCAML_FIBER_ID) == rw_user_word(fiber + OCAML_FIBER_ID))
    walk->fiber = fiber = linked;
  walk->start = rw_user_word(fiber + OCAML_FIBER_HANDLER);
  rw_ocaml_consider(walk, rw_user_word(fiber));
  rw_ocaml_consider(walk, kept_sp);
  rw_ocaml_consider(walk, other_kept_sp);
  rw_ocaml_find_saved_sp(link);
  return 0;
}

// Gives 0 if the thread runs no OCaml.
__noinline int rw_ocaml_begin(rw_handle handle, __u64 sp, __u64 tls_offset, __u64 fiber_offset,
                              __u64 link_offset) {
  const __u64 state = rw_ocaml_state(handle, sp, tls_offset, fiber_offset, link_offset);
  const struct rw_capture* capture = rw_capture_of(handle);
  struct ocaml_walk* walk = rw_ocaml_walk();
  if (!capture || !walk) return 0;
  walk->time = capture->sample.piece.time;
  walk->global_tid = capture->sample.piece.global_tid;
  walk->pieces = walk->failed = walk->cost = 0;
  walk->word = 0;
  walk->sp = sp;
  walk->room = RW_OCAML_BUDGET;

  __u64 link = state ? rw_user_word(state + link_offset) : sp;
  walk->c_stack.end =
      rw_ocaml_c_stack_end(link, capture->sample.tls_base, capture->sample.tid == capture->sample.pid);
  if (!state) link = walk->c_stack.end ? rw_ocaml_find_link(walk->c_stack.end) : 0;
  if (link <= 1) return 0;
  rw_ocaml_find_fiber(link, rw_user_word(state ? state + fiber_offset : link),
                      capture->sample.registers[RW_OCAML_KEPT_SP],
                      capture->sample.registers[RW_OCAML_OTHER_KEPT_SP]);
  return 1;
}

// The stack that holds the stack pointer has been copied already.
__noinline int rw_ocaml_choose_ranges(void) {
  struct ocaml_walk* walk = rw_ocaml_walk();
  if (!walk) return 0;
  const __u64 fiber = walk->fiber;
  const __u64 end = rw_ocaml_end_of(fiber, walk->start);
  walk->fiber = end ? rw_user_word(end - OCAML_HANDLER_SIZE + OCAML_HANDLER_PARENT) : 0;
  // No thread's stack is so small that a fiber could lie this near.
  const int is_on_c_stack = walk->link - walk->sp < 8192;
  walk->c_stack.start = is_on_c_stack ? walk->c_stack.end : walk->link;
  walk->current.start = walk->start;
  walk->current.end = walk->start != walk->sp ? end : 0;
  // In the middle of an effect, the thread is still on a child of the current fiber.
  walk->header.start = fiber;
  walk->header.end = !is_on_c_stack && walk->start != walk->sp ? fiber + sizeof(__u64) : 0;
  return 0;
}

static __always_inline void rw_ocaml_collect(struct rw_capture* capture, const struct rw_plan* tagged,
                                             __u64 sp) {
  const struct ocaml_plan* plan = (const struct ocaml_plan*)tagged->words;
  if (!rw_ocaml_begin(rw_handle_of(capture), sp, plan->tls_offset, plan->fiber, plan->link)) return;
  rw_ocaml_choose_ranges();
  const struct ocaml_walk* walk = rw_ocaml_walk();
  if (!walk) return;
  rw_copy_range(capture, walk->c_stack.start, walk->c_stack.end);
  rw_copy_range(capture, walk->current.start, walk->current.end);
  rw_copy_range(capture, walk->header.start, walk->header.end);
  rw_ocaml_send_ancestors(0);
  rw_add_pieces(capture, walk->pieces);
  capture->runtime_cost += walk->cost;
  // A uprobe's program can be preempted by another run, which takes over the state.
  capture->failed |= walk->failed | (walk->time != capture->sample.piece.time);
}
