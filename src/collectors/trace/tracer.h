// The source of traced hits and of waits.
#pragma once

#include <unordered_set>

#include "collectors/trace/process_probes.h"
#include "collectors/trace/tracer_program.h"
#include "collectors/trace/waiting_threads.h"

namespace rootward::trace {

// What the BPF program said, besides the sample.
struct Report {
  rw_origin origin{};
  u32 global_tid = 0;
  u64 value = 0;                            // As in tracer_wire.h.
  std::optional<u64> uncopied_stack_end{};  // For a wait whose stack was left where it is.
};

// Called on the walking thread, in time order.
class Receiver {
 public:
  virtual ~Receiver() = default;

  virtual void on_report(const Report& report, std::unique_ptr<CopiedSample> sample) = 0;

  // RW_WAKE or RW_RUN.
  virtual void on_moment(const rw_piece& moment) = 0;

  // Every few milliseconds while waits are recorded. All that happened before `time` has been told.
  virtual void on_progress(u64 time) = 0;

  // Nothing follows.
  virtual void on_stop(u64 time) = 0;
};

class Tracer final : public Source {
 public:
  // `options` and `receiver` must outlive it.
  static Result<std::unique_ptr<Tracer>> create(const TraceOptions& options, const Session& session,
                                                ProcessSettingsMap& processes, Receiver& receiver);
  ~Tracer() override;

  Result<> start() override;
  void stop() override;
  std::vector<int> wakeup_descriptors() const override { return {capture_->wakeup_descriptor()}; }
  void drain(RecordQueue& queue) override;
  void report(Mishaps& mishaps) const override;

 private:
  Tracer(const TraceOptions& options, const Session& session, Receiver& receiver,
         std::unique_ptr<BpfCapture> capture);

  Result<> attach_uprobes();
  Result<> attach_in_kernel(const TracedEvent& event, u32 site);
  Result<> find_waiting_threads();
  bool admits(const rw_piece& piece, bool is_wait, bool is_start, RecordQueue& queue);
  void add_lost(u64 time, u64 hits, RecordQueue& queue);
  u64 skipped_by_kernel() const;

  const TraceOptions& options_;
  const Session& session_;
  Receiver& receiver_;
  std::unique_ptr<BpfCapture> capture_;
  ProcessProbes uprobes_;
  std::vector<UniqueFd> links_;
  WaitingThreads waiting_threads_;
  std::vector<std::string> refused_;
  std::unordered_set<u64> unadmitted_;  // The calls and waits whose starts were dropped.
  u64 next_advice_ = 0;
  u64 stop_time_ = ~u64{0};
};

}  // namespace rootward::trace
