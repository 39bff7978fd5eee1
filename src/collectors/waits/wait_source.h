// Loads waits.bpf.c, and passes on what it says.
#pragma once

#include "capture/paired_hits.h"
#include "capture/session.h"
#include "collectors/waits/waiting_threads.h"
#include "collectors/waits/waits_wire.h"

namespace rootward {

struct WaitOptions {
  u32 max_stack = 0;
  u64 stack_budget = kDefaultStackBudget;
  u64 ring_bytes = kDefaultTraceRing;
  u64 copy_share = 100;  // In percent of the program's time.
};

// Called on the walking thread, in time order.
class WaitListener {
 public:
  virtual ~WaitListener() = default;

  virtual void on_start(const rw_sample& header, std::unique_ptr<CopiedSample> sample) = 0;

  // RW_WAKE or RW_RUN.
  virtual void on_moment(const rw_piece& moment) = 0;

  // Every few milliseconds. All that happened before `time` has been told.
  virtual void on_progress(u64 time) = 0;

  // Nothing follows.
  virtual void on_stop(u64 time) = 0;
};

class WaitSource final : public Source {
 public:
  static Result<std::unique_ptr<WaitSource>> create(const WaitOptions& options, const Session& session,
                                                    SharedMaps& maps, WaitListener& listener);

  // Has the walking thread get a round of records at `time`, instead of the one asked for before.
  void set_alarm(u64 time) const;

  Result<> start() override;
  void stop() override;
  std::vector<int> wakeup_descriptors() const override;
  void drain(RecordQueue& queue) override;
  void report(ErrorCounts& counts) const override { PairedHits::report(*capture_, counts); }

 private:
  WaitSource(std::unique_ptr<BpfCapture> capture, u64 stack_budget, WaitListener& listener)
      : capture_(std::move(capture)), listener_(listener), waiting_threads_(stack_budget) {}

  Result<> find_waiting_threads();

  std::unique_ptr<BpfCapture> capture_;
  WaitListener& listener_;
  std::vector<UniqueFd> links_;
  UniqueFd alarm_;
  WaitingThreads waiting_threads_;
  PairedHits pairs_{"Waits came faster than they could be read. Raise --buffer."};
  u64 stop_time_ = ~u64{0};
};

}  // namespace rootward
