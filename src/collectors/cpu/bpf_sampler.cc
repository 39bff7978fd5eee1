#include "collectors/cpu/bpf_sampler.h"

namespace rootward {

std::string_view sampler_bpf_object();

Result<std::unique_ptr<BpfCapture>> load_sampler_program(const CaptureOptions& options,
                                                         rw_sampler_config config,
                                                         ProcessSettingsMap& processes) {
  return BpfCapture::load(sampler_bpf_object(), options, processes,
                          [&](BpfObject& object) { return object.set_constants(".rodata.own", config); });
}

Result<> BpfSampler::open(const EventScope& scope) {
  return events_.open(scope, capture_->object().program("on_sample"));
}

Result<> BpfSampler::start() {
  events_.enable();
  return {};
}

void BpfSampler::drain(RecordQueue& queue) {
  capture_->drain([&](const rw_sample& header, std::unique_ptr<CopiedSample> sample) {
    const SampledEvent* event = events_.find(header.event);
    if (event != nullptr && events_.is_duplicate(header.event, sample->raw.tid)) return;
    if (event == nullptr || !queue.has_room()) {
      dropped_ += header.weight;
      return;
    }
    skipped_ticks_ += header.weight - 1;
    SampledEvents::weigh(*event, header.value, sample->raw);
    queue.add(std::move(sample));
  });
}

void BpfSampler::report(Mishaps& mishaps) const {
  mishaps.lost += capture_->lost() + dropped_ + events_.lost();
  if (skipped_ticks_ > 0) mishaps.counters["skipped_ticks"] += skipped_ticks_;
}

}  // namespace rootward
