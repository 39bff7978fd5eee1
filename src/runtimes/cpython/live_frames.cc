#include "runtimes/cpython/live_frames.h"

namespace rootward::cpython {
namespace {

// NOLINTNEXTLINE(readability-identifier-naming): walk.h, which is C, names it.
struct cpython_walk {
  const cpython_plan& plan;
  const ReadMemory& read;
  u64 self = 0;  // What pthread_self() gives.
  u64 thread = 0;
  u64 frame = 0;
  u64 cframe = 0;
  u64 milestone = 0;
  u64 keys[CPYTHON_KEY_WORDS]{};
  u64 frame_words[CPYTHON_FRAME_WORDS]{};
  std::vector<cpython_record> records{};
};

long cpython_read(cpython_walk* walk, void* to, u64 size, u64 address) {
  if (walk->read(address, {static_cast<u8*>(to), size})) return 0;
  std::memset(to, 0, size);
  return -1;
}

u64 cpython_word(cpython_walk* walk, u64 address) {
  u64 word = 0;
  cpython_read(walk, &word, sizeof word, address);
  return word;
}

u32 cpython_code_stamp(cpython_walk* walk, u64 code) {
  return read_stamp(walk->plan, walk->read, code).value_or(0);
}

void cpython_append(cpython_walk* walk, u64 address, u32 stamp, i32 position) {
  walk->records.push_back({address, stamp, position});
}

#include "runtimes/cpython/walk.h"

}  // namespace

std::vector<cpython_record> list_live_frames(const cpython_plan& plan, const ReadMemory& read, u64 tls_base) {
  constexpr std::size_t kMostRecords = 65536;
  cpython_walk walk{plan, read, tls_base - plan.thread_size};
  for (u64 step = 0; plan.thread_size == CPYTHON_UNKNOWN_SIZE && step < CPYTHON_THREAD_SIZES; ++step) {
    walk.self = tls_base - CPYTHON_SMALLEST_THREAD - 16 * step;
    if (cpython_is_thread(&walk, walk.self) != 0) break;
  }
  cpython_read_keys(&walk);
  for (u32 key = 0; key < CPYTHON_THREAD_KEYS && walk.thread == 0; ++key) cpython_try_key(&walk, key);
  if (walk.thread == 0) return {};

  cpython_start(&walk);
  for (u32 index = 0; walk.records.size() < kMostRecords; ++index)
    if (cpython_step(&walk, index) != 0) break;
  cpython_finish(&walk, walk.records.size() >= kMostRecords ? 1 : 0);
  return std::move(walk.records);
}

}  // namespace rootward::cpython
