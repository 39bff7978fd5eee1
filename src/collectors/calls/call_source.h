// The software source of calls: probes on the entries and exits of chosen functions.
//
// A launched command, and each process that it starts, is paused for a moment whenever it has new
// code, so that no call comes before its probe. A process that we attach to is never paused.
#pragma once

#include "calls/probed_thread.h"
#include "capture/bpf_capture.h"
#include "capture/session.h"
#include "collectors/calls/call_probes.h"
#include "os/guardian.h"

namespace rootward {

struct CallTraceOptions {
  std::vector<std::string> globs;
  u64 ring_bytes = 64 << 20;
  CallProbes::Warn warn;  // For what cannot wait for the summary.
};

struct LiveHit {
  const calls::Probe* probe;
  calls::ProbeHit hit;
  i32 pid;
  i32 tid;
  u32 cpu;
  u32 losses;  // When this changes, hits of any thread may have been lost.
};

// Called on the walking thread, in time order.
class HitSink {
 public:
  virtual ~HitSink() = default;

  virtual void on_hit(const LiveHit& hit) = 0;
  virtual void on_task(const TaskEvent& task) = 0;
};

class CallSource final : public Source {
 public:
  static Result<std::unique_ptr<CallSource>> create(const CallTraceOptions& options, Session& session,
                                                    HitSink& sink);

  ~CallSource() override;

  Result<> start() override;
  void stop() override;
  std::vector<int> wakeup_descriptors() const override { return capture_->wakeup_descriptors(); }
  void drain(RecordQueue& queue) override;
  void report(ErrorCounts& counts) const override;

  // From any thread.
  bool has_probed() const { return probes_.has_probed(); }

  // Why nothing was traced, if so.
  Result<> check_probed() const;

 private:
  CallSource(const CallTraceOptions& options, Session& session, HitSink& sink,
             std::unique_ptr<BpfCapture> capture);
  Result<> pause_at_new_code();
  void on_mapping(const MappingEvent& mapping);
  void on_task(const TaskEvent& task);
  void on_pause(i32 pid);
  std::vector<i32> suspended_parents();

  const CallTraceOptions options_;
  Session& session_;
  HitSink& sink_;
  std::unique_ptr<BpfCapture> capture_;
  CallProbes probes_;
  UniqueFd page_faults_;
  std::unique_ptr<Guardian> guardian_;
  std::set<i32> attached_;      // Processes that were running already, and their children.
  std::map<i32, u64> parents_;  // Of processes that were just paused, and until when to watch them.
  std::optional<u64> last_pause_;
  bool has_warned_ = false;
  bool has_started_ = false;
  bool has_stopped_ = false;
  bool was_late_ = false;
};

}  // namespace rootward
