#include "capture/paired_hits.h"

namespace rootward {

void PairedHits::begin_round(const RecordQueue& queue) {
  is_full_ = !queue.has_room();
  if (!is_full_ && dropped_since_.size() != 0) dropped_since_.clear();
}

bool PairedHits::admits(const rw_piece& piece, Part part, RecordQueue& queue) {
  if (!is_full_) return true;
  if (part == end) {
    const u64* since = dropped_since_.find(piece.global_tid);
    return since == nullptr || piece.time < *since;
  }
  if (part == start) {
    const auto [since, is_new] = dropped_since_.insert(piece.global_tid);
    *since = is_new ? piece.time : std::min<u64>(*since, piece.time);
  }
  add_lost(piece.time, 1, queue);
  return false;
}

void PairedHits::take_losses(BpfCapture& capture, RecordQueue& queue) {
  capture.take_losses([&](u64 time, u64 hits) { add_lost(time, hits, queue); });
}

void PairedHits::add_lost(u64 time, u64 hits, RecordQueue& queue) {
  constexpr u64 kAdviceInterval = 100'000'000;
  queue.add_lost(time, hits);
  if (time < next_advice_) return;
  next_advice_ = time + kAdviceInterval;
  queue.add_note(time, advice_);
}

void PairedHits::report(const BpfCapture& capture, ErrorCounts& counts) {
  counts.add("lost_ends", capture.lost_ends(), "The ends of some calls or waits were lost. Raise --buffer.");
  counts.add("nested_hits", capture.object().skipped_runs(),
             "The kernel skipped hits that came while another BPF program ran on their CPU. They may be any "
             "process's.");
}

}  // namespace rootward
