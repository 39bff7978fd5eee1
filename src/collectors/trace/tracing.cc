#include "collectors/trace/tracing.h"

namespace rootward::trace {

Tracing::Tracing(LiveRun& run, TraceOptions options, HitListener* listener)
    : options_(std::move(options)), hits_(run, options_, listener) {
  if (options_.off_cpu) waits_.emplace(run, options_);
}

Result<std::unique_ptr<Tracing>> Tracing::add_to(LiveRun& run, TraceOptions options, HitListener* listener) {
  std::unique_ptr<Tracing> tracing(new Tracing(run, std::move(options), listener));
  Result<std::unique_ptr<Tracer>> tracer =
      Tracer::create(tracing->options_, run.session(), run.processes(), *tracing);
  if (!tracer) return Error{"cannot trace: " + tracer.error().message, tracer.error().remedy};
  run.session().add(std::move(*tracer));
  run.session().queue().make_room_for_ring(tracing->options_.ring_bytes);
  run.at_end_of_period = [&self = *tracing](u64 time) {
    std::vector<Sample*> open;
    self.hits_.add_open_calls(open);
    if (self.waits_) self.waits_->cut_at(time, open);
    return open;
  };
  run.profile().properties.try_emplace("capture", "bpf");
  return tracing;
}

void Tracing::on_report(const Report& report, std::unique_ptr<CopiedSample> sample) {
  kernel_chains_.trim(*sample);
  if (report.origin.phase >= RW_SLEEP)
    waits_->on_report(report, std::move(sample));
  else
    hits_.on_report(report, *sample);
}

void Tracing::on_stop(u64 time) {
  hits_.finish(time);
  if (waits_) waits_->finish(time);
}

}  // namespace rootward::trace
