#include "collectors/trace/hit_assembler.h"

#include <algorithm>

#include "capture/processor.h"
#include "collectors/trace/syscalls.h"

namespace rootward::trace {

HitAssembler::HitAssembler(CollectorContext& run, const TraceOptions& options, HitListener* listener)
    : run_(run),
      options_(options),
      listener_(listener),
      sites_(RW_SYSCALLS + options.events.size()),
      event_ids_(options.events.size()) {
  for (std::size_t index = 0; index < options.events.size(); ++index) {
    const TracedEvent& event = options.events[index];
    sites_[site_of(options, index)] = &event;
    // A glob's events enter the recording as they happen.
    if (!event.is_from_glob) event_id(event);
  }
}

EventId HitAssembler::event_id(const TracedEvent& event) {
  std::optional<EventId>& id = event_ids_[&event - options_.events.data()];
  if (!id) id = run_.profile.intern_event({event.name, EventKind::traced, event.unit});
  return *id;
}

Hit HitAssembler::make_hit(const Report& report, CopiedSample& sample) {
  Hit hit{.event = sites_[report.origin.site],
          .sample = sample.raw.sample,
          .end_time = sample.time,
          .details = std::move(sample.detail)};
  hit.sample.thread = run_.resolver.thread(sample.raw.pid, sample.raw.tid);
  return hit;
}

void HitAssembler::add_stack(Hit& hit, CopiedSample& sample) {
  const TracedEvent& event = *hit.event;
  if (event.with_stack != true) return;
  // The stack of a call has its function, though that has returned.
  const u64 function = event.is_call() ? hit.arguments().function : 0;
  std::vector<u64>& chain = sample.kernel_chain;
  if (event.origin == Origin::uprobe && function != 0 && sample.capture) host::undo_return(sample, function);
  if (event.origin == Origin::kprobe && function != 0) chain.insert(chain.begin(), function);
  if (event.origin == Origin::kprobe && !chain.empty() && (function != 0 || !event.is_call()))
    chain.front() = host::kprobe_address(chain.front());
  sample.raw.sample = hit.sample;
  sample.raw.max_frames = event.max_stack != 0 ? event.max_stack : options_.max_stack;
  hit.sample = run_.resolver.resolve(sample.linked());
}

void HitAssembler::on_report(const Report& report, CopiedSample& sample) {
  kernel_chains_.trim(sample);
  const u32 phase = report.origin.phase;
  if (phase == RW_ENTRY || phase == RW_LAUNCH) return on_entry(report, sample);
  if (phase == RW_EXEC) return on_exec(report, sample);
  if (phase == RW_EXIT) {
    const auto call = calls_.find(report.global_tid);
    if (call == calls_.end()) return;
    Hit& hit = call->second.hit;
    hit.end_time = sample.time;
    hit.result = report.value;
    hit.late_details.insert(hit.late_details.end(), sample.detail.begin(), sample.detail.end());
    if (passes(hit)) deliver(hit);
    calls_.erase(call);
    return;
  }
  Hit hit = make_hit(report, sample);
  if (phase == RW_WHOLE_CALL) {
    const u64 start = hit.arguments().start;
    hit.result = report.value;
    hit.sample.time = start != 0 ? start : hit.end_time;
    if (start == 0) hit.sample.flags |= Sample::start_unseen;
  }
  if (!passes(hit)) return;
  add_stack(hit, sample);
  deliver(hit);
}

void HitAssembler::on_entry(const Report& report, CopiedSample& sample) {
  abandon_call(report.global_tid, sample.time);
  OpenCall& call = calls_[report.global_tid] = {make_hit(report, sample), report.origin.phase == RW_LAUNCH};
  // The caller of that exec is our own code.
  if (call.is_launch) {
    sample.capture.reset();
    sample.raw.chain_end = StackEnd::kernel_only;
  }
  add_stack(call.hit, sample);
  if (!call.is_launch) announce(call.hit);
  if (never_returns(*call.hit.event)) abandon_call(report.global_tid, sample.time);
}

void HitAssembler::on_exec(const Report& report, const CopiedSample& sample) {
  auto call = calls_.extract(report.value);
  if (!call) return;
  abandon_call(report.global_tid, sample.time);
  call.key() = report.global_tid;
  OpenCall& exec = calls_.insert(std::move(call)).position->second;
  if (std::exchange(exec.is_launch, false)) announce(exec.hit);
  const std::vector<Bytes> path = exec.hit.pieces(0);
  const std::vector<Bytes> kernel_path = find_details(0, sample.detail);
  if (!path.empty() && path.front().empty() && !kernel_path.empty())
    add_detail(0, kernel_path.front(), exec.hit.late_details);
}

void HitAssembler::abandon_call(u32 global_tid, u64 time) {
  const auto call = calls_.find(global_tid);
  if (call == calls_.end()) return;
  Hit& hit = call->second.hit;
  hit.end_time = time;
  hit.sample.flags |= Sample::end_unseen;
  if (!call->second.is_launch && passes(hit)) deliver(hit);
  calls_.erase(call);
}

void HitAssembler::finish(u64 time) {
  std::vector<std::pair<u64, u32>> open;
  open.reserve(calls_.size());
  for (const auto& [tid, call] : calls_) open.emplace_back(call.hit.sample.time, tid);
  std::sort(open.begin(), open.end());
  for (const auto& [start, tid] : open) abandon_call(tid, time);
}

void HitAssembler::announce(const Hit& call) {
  if (listener_ != nullptr && !options_.has_filter()) listener_->on_entry(call);
}

bool HitAssembler::passes(const Hit& hit) const {
  if (!hit.event->is_call()) return true;
  return hit.duration().value_or(0) >= options_.least_duration && (!options_.only_failed || hit.error() != 0);
}

void HitAssembler::deliver(Hit& hit) {
  ++count_;
  hit.sample.event = event_id(*hit.event);
  hit.sample.value = hit.value();
  hit.sample.duration = hit.end_time - hit.sample.time;
  if (hit.event->with_stack == true) run_.samples.add(hit.sample);
  if (listener_ != nullptr) listener_->on_hit(hit);
}

}  // namespace rootward::trace
