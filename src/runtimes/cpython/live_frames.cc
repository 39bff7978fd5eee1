#include "runtimes/cpython/live_frames.h"

#include <algorithm>
#include <array>
#include <utility>

namespace rootward::cpython {

std::vector<cpython_record> list_live_frames(const cpython_plan& plan, const ReadMemory& read, u64 tls_base) {
  constexpr u64 kThreadKeys = 32;
  constexpr std::size_t kMostRecords = 65536;
  const auto word_at = [&](u64 address) {
    std::array<u8, sizeof(u64)> bytes{};
    return read(address, bytes) ? load<u64>(bytes.data()) : 0;
  };
  u64 self = tls_base - plan.thread_size;
  for (u64 step = 0; plan.thread_size == CPYTHON_UNKNOWN_SIZE && step < CPYTHON_THREAD_SIZES; ++step) {
    self = tls_base - CPYTHON_SMALLEST_THREAD - 16 * step;
    if (word_at(self + plan.thread_keys) == self + plan.thread_keys - CPYTHON_FIRST_KEYS_BYTES) break;
  }
  const u64 keys = word_at(self + plan.thread_keys);
  u64 thread = 0;
  for (u64 key = 1; key <= kThreadKeys && thread == 0; ++key)
    if (const u64 value = word_at(keys + (key * plan.key_words - 1) * sizeof(u64));
        value != 0 && word_at(value + plan.thread_id) == self)
      thread = value;
  if (thread == 0) return {};

  u64 cframe = word_at(thread + plan.thread_frame);
  u64 frame = plan.has_cframes != 0 ? word_at(cframe + plan.cframe_frame) : cframe;
  std::vector<cpython_record> records{{frame, 0, CPYTHON_START}};
  for (; frame != 0 && records.size() < kMostRecords; frame = word_at(frame + plan.frame_previous)) {
    const bool is_entry = static_cast<u8>(word_at(frame + plan.frame_entry)) >= plan.entry_value;
    if (is_entry && plan.cframe_previous == 0) {
      records.push_back({frame, 0, CPYTHON_LOOP});
      continue;
    }
    const u64 code = word_at(frame + plan.frame_code) & ~u64{7};
    const std::optional<u32> stamp = read_stamp(plan, read, code);
    if (!stamp) return records;
    const auto offset =
        static_cast<i32>(word_at(frame + plan.frame_instruction) - code - plan.code_instructions);
    records.push_back({code, *stamp, std::max(offset, 0)});
    if (is_entry)
      records.push_back({std::exchange(cframe, word_at(cframe + plan.cframe_previous)), 0, CPYTHON_LOOP});
  }
  records.push_back({0, 0, frame == 0 ? CPYTHON_END : CPYTHON_FULL});
  return records;
}

}  // namespace rootward::cpython
