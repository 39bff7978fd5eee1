// The recorder's side of bpf/pairs.bpf.h: under overload, an end is dropped only with its start.
#pragma once

#include "capture/bpf_capture.h"
#include "capture/source.h"

namespace rootward {

constexpr u64 kDefaultTraceRing = 64 << 20;
constexpr u64 kLargestTraceRing = 1 << 30;

class PairedHits {
 public:
  enum Part : u8 { whole, start, end };

  // `advice` is noted whenever hits are lost.
  explicit PairedHits(const char* advice) : advice_(advice) {}

  // Before each round of draining.
  void begin_round(const RecordQueue& queue);

  // Whether the record is to be queued. If not, it has been counted.
  bool admits(const rw_piece& piece, Part part, RecordQueue& queue);

  // Counts what did not fit into the ring.
  void take_losses(BpfCapture& capture, RecordQueue& queue);

  // Adds the ends that were lost, and the hits that the kernel skipped.
  static void report(const BpfCapture& capture, ErrorCounts& counts);

 private:
  void add_lost(u64 time, u64 hits, RecordQueue& queue);

  const char* advice_;
  // A thread's records lie in several rings, and come in any order. So a round admits all starts or none.
  bool is_full_ = false;
  HashMap<u64, u64> dropped_since_;  // By thread: the time of its first start that was dropped.
  u64 next_advice_ = 0;
};

}  // namespace rootward
