#include "collectors/cpu/bpf_sampler.h"

namespace rootward {

std::string_view sampler_bpf_object();

Result<std::unique_ptr<BpfCapture>> load_sampler_program(const CaptureOptions& options,
                                                         rw_sampler_config config, const TargetFilter& filter,
                                                         SharedMaps& maps) {
  const auto prepare = [&](BpfObject& object) -> Result<> {
    RW_TRY(filter.prepare(object));
    return object.set_constants(".rodata.own", config);
  };
  RW_ASSIGN(auto capture, BpfCapture::load(sampler_bpf_object(), options, maps, prepare));
  RW_TRY(filter.fill(capture->object()));
  return capture;
}

Result<std::unique_ptr<BpfSampler>> BpfSampler::create(const CaptureOptions& options,
                                                       rw_sampler_config config,
                                                       const std::vector<SampledEvent>& events,
                                                       Session& session, SharedMaps& maps) {
  RW_ASSIGN(const TargetFilter filter, TargetFilter::create(session, false));
  RW_ASSIGN(auto capture, load_sampler_program(options, config, filter, maps));
  UniqueFd new_tasks;
  if (!filter.watches_all()) {
    RW_ASSIGN(new_tasks, capture->object().attach("on_new_task", "task_newtask"));
  }
  std::unique_ptr<BpfSampler> sampler(new BpfSampler(std::move(capture), events, session));
  sampler->new_tasks_ = std::move(new_tasks);
  return sampler;
}

// The side band's rings receive the kernel's notices of throttling.
BpfSampler::BpfSampler(std::unique_ptr<BpfCapture> capture, const std::vector<SampledEvent>& events,
                       Session& session)
    : session_(session),
      capture_(std::move(capture)),
      events_(events, session.side_band().rings(), capture_->object().program("on_sample")),
      intake_(session, events, false) {}

Result<> BpfSampler::open(const EventScope& scope) {
  return events_.open(scope, scope.is_whole_cpu() ? SampledEvents::all : SampledEvents::all_but_clocks);
}

Result<> BpfSampler::start() {
  if (new_tasks_)
    for (const int cpu : session_.cpus()) RW_TRY(events_.open({.cpu = cpu}, SampledEvents::clocks));
  events_.enable();
  return intake_.start();
}

void BpfSampler::stop() {
  events_.disable();
  is_stopped_ = true;
}

void BpfSampler::take_sample(const rw_sample& header, std::unique_ptr<CopiedSample> sample,
                             RecordQueue& queue) {
  is_idle_ = false;
  const SampledEvent* event = events_.find(header.event);
  if (event == nullptr) return intake_.add_lost(sample->time, header.weight, queue);
  if (events_.is_duplicate(header.event, sample->raw.tid)) return;
  if (!intake_.admit(*event, header.value, sample->raw, queue)) return;
  if (event->spec.attribute.precise_ip != 0 && static_cast<i64>(header.event_pc) > 0 && sample->capture &&
      header.event_pc != sample->capture->registers.pc)
    sample->raw.precise_pc = header.event_pc;
  kernel_chains_.mark_lost_callers(*sample);
  if (header.weight > 1)
    queue.add_count(sample->time, (header.flags & RW_SHED) != 0 ? "shed_samples" : "skipped_ticks",
                    header.weight - 1);
  queue.add(std::move(sample));
}

void BpfSampler::drain(RecordQueue& queue) {
  intake_.begin_round(is_stopped_);
  // Before the rings are read, so that no sample falls in between.
  capture_->wake_at_samples(is_idle_ = true);
  const auto on_tick = [&](Bytes record) {
    const auto tick = load<rw_piece>(record.data());
    if (tick.type == RW_TICK_IN_COPY) intake_.add_spare_tick();
    if (tick.type == RW_TICK_UNFOLLOWED) intake_.add_unsampled_tick(tick.time, unsampled::kSetUserId);
  };
  capture_->drain(
      [&](const rw_sample& header, auto sample) { take_sample(header, std::move(sample), queue); }, on_tick);
  capture_->wake_at_samples(is_idle_);
  capture_->take_losses([&](u64 time, u64 samples) { intake_.add_lost(time, samples, queue); });
  count_skipped_by_kernel(queue);
  if (const u64 throttles = session_.side_band().throttles();
      throttles > std::exchange(throttles_, throttles))
    intake_.add_throttled();
  intake_.end_round(queue);
}

// The kernel runs no program while another is active on that CPU. Of a clock's ticks it would count those of
// every task, so there the check against the time used has to tell.
void BpfSampler::count_skipped_by_kernel(RecordQueue& queue) {
  const u64 now = monotonic_now();
  if (now < next_count_ && !is_stopped_) return;
  next_count_ = now + std::max<u64>(100, events_.size()) * 1'000'000;
  const u64 skipped = events_.read_lost(SampledEvents::all_but_clocks);
  if (skipped > skipped_by_kernel_) queue.add_lost(now, skipped - std::exchange(skipped_by_kernel_, skipped));
}

}  // namespace rootward
