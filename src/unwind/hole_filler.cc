#include "unwind/hole_filler.h"

#include <algorithm>
#include <deque>

#include "unwind/stack_joiner.h"

namespace rootward {
namespace {

constexpr u64 kRim = 1024;  // How many bytes are compared on each side of a hole.
constexpr std::size_t kMostRememberedBytes = 64 << 20;

// A hole with the sample's bytes beside it. There are none above the stack's last page.
struct RimmedHole {
  u64 start = 0;  // Of `below`.
  Bytes below;
  u64 hole_size = 0;
  Bytes above;

  u64 size() const { return below.size() + hole_size + above.size(); }

  // The witness's bytes from `start` on, cut to size(); none if it does not count.
  Bytes vouched_by(Bytes witness) const {
    if (witness.size() < size()) return {};
    witness = witness.first(size());
    const bool has_same_rims = std::ranges::equal(below, witness.first(below.size())) &&
                               std::ranges::equal(above, witness.last(above.size()));
    return has_same_rims ? witness : Bytes{};
  }
};

std::optional<RimmedHole> with_rims(const Hole& hole, const Memory& memory, u64 sp) {
  const u64 start = hole.start - kRim;
  const Bytes below = memory.bytes_at(start);
  // What lies below the stack pointer is left over from other calls, and proves nothing.
  if (below.size() < kRim || sp - start < hole.end - start) return std::nullopt;
  const Bytes above = memory.bytes_at(hole.end);
  return RimmedHole{start, below.first(kRim), hole.end - hole.start,
                    above.first(std::min<u64>(above.size(), kRim))};
}

}  // namespace

void HoleFiller::forget_old_copies(u64 time) {
  next_sweep_ = time + kWitnessReach;
  std::erase_if(copies_, [&](const auto& entry) {
    if (entry.second.time + kWitnessReach >= time) return false;
    copied_bytes_ -= entry.second.size;
    return true;
  });
}

void HoleFiller::remember(i32 tid, u64 time, const Capture& capture) {
  if (!capture.owner) return;
  std::size_t size = 0;
  for (const Segment& segment : capture.segments) size += segment.bytes.size();
  for (const Hole& hole : capture.holes) size += hole.end - hole.start;  // Room was made for them.
  std::shared_ptr<const void> replaced;                                  // It is freed outside the lock.
  const std::lock_guard lock(mutex_);
  if (time >= next_sweep_) forget_old_copies(time);
  Copy& copy = copies_[tid];
  copied_bytes_ -= std::exchange(copy.size, 0);
  copy.time = time;
  copy.segments.clear();
  replaced = std::move(copy.owner);
  if (copied_bytes_ > kMostRememberedBytes) return;
  copy.segments.assign(capture.segments.begin(), capture.segments.end());
  copy.owner = capture.owner;
  copied_bytes_ += copy.size = size;
}

std::optional<HoleFiller::Copy> HoleFiller::last_copy(i32 tid) {
  const std::lock_guard lock(mutex_);
  const auto last = copies_.find(tid);
  return last != copies_.end() ? std::optional(last->second) : std::nullopt;
}

bool HoleFiller::fill(CodeMap& code, SiteCache& sites, const LiveProcess& live, i32 tid, u64 time,
                      const Capture& capture, Walk& walk) {
  if (capture.beyond_copy == StackEnd::budget) return false;
  const std::optional<Copy> last = last_copy(tid);
  const bool is_earlier_near = last && time - last->time <= kWitnessReach;
  const Memory earlier_copy(last ? std::span<const Segment>(last->segments) : std::span<const Segment>{});
  const Memory memory(capture.segments);

  std::deque<std::vector<u8>> buffers;
  const auto read_process = [&](u64 start, u64 size) -> Bytes {
    // An open-ended copy runs on into other memory, which reading would make the kernel allocate.
    if (capture.open_ended) return {};
    std::vector<u8>& buffer = buffers.emplace_back(size);
    return Bytes(buffer).first(live.read(start, buffer));
  };
  const auto read_earlier_copy = [&](u64 start, u64 size) -> Bytes {
    if (earlier_copy.bytes_at(start).empty()) return {};
    std::vector<u8>& buffer = buffers.emplace_back(size);
    return earlier_copy.copy(start, buffer) ? Bytes(buffer) : Bytes{};
  };
  std::vector<Segment> segments(capture.segments.begin(), capture.segments.end());
  for (const Hole& bare : capture.holes) {
    const std::optional<RimmedHole> hole =
        with_rims(bare, memory, capture.registers[abi_of(capture.arch).sp]);
    if (!hole) {
      read_process(bare.start, bare.end - bare.start);  // It swaps the pages in, for the samples to come.
      continue;
    }
    const Bytes earlier = hole->vouched_by(read_earlier_copy(hole->start, hole->size()));
    const Bytes later = hole->vouched_by(read_process(hole->start, hole->size()));
    if (!earlier.empty() && !later.empty() && !std::ranges::equal(earlier, later)) return false;
    if (!earlier.empty() && is_earlier_near)
      segments.push_back({hole->start, earlier});
    else if (!later.empty() && live.now() - time <= kWitnessReach)
      segments.push_back({hole->start, later});
  }
  if (segments.size() == capture.segments.size()) return false;

  Capture filled = capture;
  filled.segments = segments;
  Walk whole;
  walk_stack(code, sites, filled, whole);
  if (whole.end != StackEnd::root) return false;
  walk = std::move(whole);
  return true;
}

}  // namespace rootward
