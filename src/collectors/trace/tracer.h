// The source of traced hits.
#pragma once

#include "collectors/trace/hit_assembler.h"
#include "collectors/trace/process_probes.h"

namespace rootward::trace {

class Tracer final : public Source {
 public:
  // `options` and `assembler` must outlive it.
  Tracer(const TraceOptions& options, const Session& session, HitAssembler& assembler,
         std::unique_ptr<BpfCapture> capture);

  Result<> start() override;
  void stop() override;
  std::vector<int> wakeup_descriptors() const override { return capture_->wakeup_descriptors(); }
  void drain(RecordQueue& queue) override;
  void report(ErrorCounts& counts) const override;

 private:
  Result<> attach_uprobes();
  Result<> attach_in_kernel(const TracedEvent& event, u32 site);

  const TraceOptions& options_;
  const Session& session_;
  HitAssembler& assembler_;
  std::unique_ptr<BpfCapture> capture_;
  ProcessProbes uprobes_;
  std::vector<UniqueFd> links_;
  PairedHits pairs_{
      "Traced events came faster than they could be read. Trace fewer, write to a file, or raise --buffer."};
  std::vector<std::string> refused_;
  u64 stop_time_ = ~u64{0};
};

}  // namespace rootward::trace
