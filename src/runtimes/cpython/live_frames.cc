#include "runtimes/cpython/live_frames.h"

#include <cstring>
#include <utility>

namespace rootward::cpython {
namespace {

#define CPYTHON_OUTLINE(name) \
  __u64 name(cpython_walk* walk, __u64 argument) { return name##_body(walk, argument); }

// clang-format off
#include "runtimes/cpython/walk.h"
#include "runtimes/cpython/walk_thread.h"
#include "runtimes/cpython/walk_code.h"
#include "runtimes/cpython/walk_frames.h"
#include "runtimes/cpython/walk_objects.h"
#include "runtimes/cpython/walk_tasks.h"
// clang-format on

struct LiveWalk : cpython_walk {
  LiveWalk(const cpython_plan& layout, const ReadMemory& reader) : cpython_walk{layout}, read(reader) {}

  const ReadMemory& read;
  std::vector<cpython_record> records;
  u64 last_code = 0;
  u64 last_stamp = 0;
};

long cpython_read(cpython_walk* walk, void* to, __u64 size, __u64 address) {
  if (static_cast<LiveWalk*>(walk)->read(address, {static_cast<u8*>(to), size})) return 0;
  std::memset(to, 0, size);
  return -1;
}

__u64 cpython_word(cpython_walk* walk, __u64 address) {
  return word_at(static_cast<LiveWalk*>(walk)->read, address);
}

__u64 cpython_code_stamp(cpython_walk* walk, __u64 code) {
  auto& live = *static_cast<LiveWalk*>(walk);
  if (std::exchange(live.last_code, code) != code) live.last_stamp = cpython_stamp(walk, code, 0);
  return live.last_stamp;
}

void cpython_append(cpython_walk* walk, __u64 address, __u64 stamp, __s32 position, __u32 is_suspended) {
  static_cast<LiveWalk*>(walk)->records.push_back({address, stamp, position, is_suspended});
}

// Whether `step` has ended the loop.
template <class Step>
bool take_steps(Step step, u32 most_steps = 65536) {
  for (u32 index = 0; index < most_steps; ++index)
    if (step(index) != 0) return true;
  return false;
}

}  // namespace

std::vector<cpython_record> list_live_frames(const cpython_plan& plan, const ReadMemory& read, u64 tls_base,
                                             u64 sp) {
  LiveWalk walk(plan, read);
  walk.tls_base = tls_base;
  walk.self = tls_base - plan.thread_size;
  for (u64 step = 0; plan.thread_size == CPYTHON_UNKNOWN_SIZE && step < CPYTHON_THREAD_SIZES; ++step) {
    walk.self = tls_base - CPYTHON_SMALLEST_THREAD - 16 * step;
    if (cpython_is_thread(&walk, walk.self) != 0) break;
  }
  cpython_start_search(&walk);
  take_steps([&](u32 index) { return cpython_try_place(&walk, index); }, CPYTHON_TLS_TRIES);
  if (walk.thread == 0) return {};

  cpython_start(&walk);
  bool is_done = take_steps([&](u32 index) { return cpython_step(&walk, index); });
  if (is_done && cpython_start_task_search(&walk, sp) != 0 &&
      take_steps([&](u32) { return cpython_try_task(&walk); }) && walk.future != 0)
    is_done = take_steps([&](u32) { return cpython_awaiter_step(&walk); });
  cpython_finish(&walk, is_done ? 0 : 1);
  return std::move(walk.records);
}

std::vector<cpython_record> list_suspended_frames(const cpython_plan& plan, const ReadMemory& read,
                                                  u64 coroutine) {
  LiveWalk walk(plan, read);
  walk.awaitable = coroutine;
  if (!take_steps([&](u32) { return walk.awaitable == 0 ? 1 : cpython_follow(&walk); }))
    cpython_finish(&walk, 1);
  if (walk.unreadable != 0) return {};
  return std::move(walk.records);
}

u64 read_stamp(const cpython_plan& plan, const ReadMemory& read, u64 address, u64 earlier) {
  LiveWalk walk(plan, read);
  return cpython_stamp(&walk, address, earlier);
}

u64 kind_of(const cpython_plan& plan, const ReadMemory& read, u64 object) {
  LiveWalk walk(plan, read);
  return cpython_kind(&walk, object);
}

u64 first_attribute(const cpython_plan& plan, const ReadMemory& read, u64 object) {
  LiveWalk walk(plan, read);
  return word_at(read, cpython_attributes(&walk, object));
}

}  // namespace rootward::cpython
