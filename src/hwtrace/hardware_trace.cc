#include "hwtrace/hardware_trace.h"

#include "hwtrace/intel_bts.h"

namespace rootward::branches {

using enum perf::TraceInfo;
using enum perf::TraceKind;

template <class Content>
void HardwareTrace::keep(u64 time, Content content) {
  Record& record = records_.emplace_back();
  record.time = time;
  record.content.emplace<Content>(std::move(content));
}

void HardwareTrace::set_info(Bytes record) {
  ByteReader in(record, file_.swapped);
  in.skip(perf::kRecordHeaderSize);
  kind_ = in.read<u32>();
  in.skip(4);
  info_.assign(std::max<std::size_t>(in.remaining() / 8, 1), 0);
  for (u64& field : info_) field = in.read<u64>();
}

AuxQueue& HardwareTrace::queue_of(u32 cpu, i32 tid) {
  AuxQueue& queue = queues_[cpu != kNoCpu ? pair_key(0, cpu) : pair_key(1, static_cast<u32>(tid))];
  queue.cpu = cpu;
  if (cpu == kNoCpu) queue.tid = tid;
  return queue;
}

void HardwareTrace::add_trace(perf::AuxTrace trace) {
  AuxQueue& queue = queue_of(trace.cpu, trace.tid);
  queue.records.push_back(std::move(trace));
}

// The record may come before the trace, which alone tells whether rings are per CPU or per thread.
void HardwareTrace::add_progress(const perf::Origin& origin, ByteReader body) {
  const u64 offset = body.read<u64>();
  const u64 end = offset + body.read<u64>();
  const bool is_truncated = (body.read<u64>() & PERF_AUX_FLAG_TRUNCATED) != 0;
  const auto add = [&](AuxQueue& queue) {
    if (kind_ == kIntelBts && info(kBtsSnapshots) == 0)
      queue.progress.push_back({end, origin.time, origin.pid, origin.tid});
    if (is_truncated) queue.losses.insert(end);
  };
  add(queue_of(kNoCpu, origin.tid));
  if (origin.cpu != kNoCpu) add(queue_of(origin.cpu, -1));
}

void HardwareTrace::add_record(const perf::Attribute& attribute, u32 type, Bytes record) {
  if (type < PERF_RECORD_AUX || type > PERF_RECORD_SWITCH_CPU_WIDE || type == PERF_RECORD_LOST_SAMPLES)
    return;
  const perf::Origin origin = perf::parse_origin(attribute, record);
  ByteReader body(record.subspan(perf::kRecordHeaderSize), file_.swapped);
  if (type == PERF_RECORD_AUX) return add_progress(origin, body);
  Switch next{origin.cpu, origin.pid, origin.tid};
  const bool is_out =
      type != PERF_RECORD_ITRACE_START &&
      (perf::parse_header(record.data(), file_.swapped).misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
  if (type == PERF_RECORD_SWITCH && is_out) return;
  if (type == PERF_RECORD_ITRACE_START || is_out) {
    next.pid = body.read<i32>();
    next.tid = body.read<i32>();
  }
  pids_[next.tid] = next.pid;
  if (kind_ == kIntelPt && next.cpu != kNoCpu) keep(origin.time, next);
}

void HardwareTrace::add_mapping(const MappingEvent& mapping) {
  if (mapping.pid != kKernelPid) keep(mapping.time, std::make_unique<MappingEvent>(mapping));
}

void HardwareTrace::add_task(const TaskEvent& task) {
  pids_[task.tid] = task.pid;
  keep(task.time, task);
}

bool HardwareTrace::keep_sample(const RawSample& raw, u64 address) {
  if (itrace_.added_chain_depth == 0 || kind_ != kIntelPt) return false;
  keep(raw.sample.time, KeptSample{raw.sample, raw.pid, raw.tid, address});
  return true;
}

PtSettings HardwareTrace::pt_settings() const {
  u64 config = 0;
  bool has_times = info(kHasTimeZero) != 0 && info(kTimeShift) < 64 && !itrace_.ignores_times;
  for (const perf::Attribute& attribute : file_.attributes()) {
    if (attribute.type == info(kPmuType)) config = attribute.config;
    has_times = has_times && attribute.samples(PERF_SAMPLE_TIME);
  }
  const u64 period_bits = info(kPtMtcPeriodBits);
  PtSettings settings{
      .cpu_id = std::string(file_.text(perf::kCpuIdFeature)),
      .mtc_period = static_cast<u8>(
          period_bits == 0 ? 0 : ((config & period_bits) >> std::countr_zero(period_bits)) & 15),
      .tsc_ticks = static_cast<u32>(info(kPtTscTicks)),
      .crystal_ticks = static_cast<u32>(info(kPtCrystalTicks)),
      .nominal_ratio = static_cast<u8>(info(kPtNominalRatio))};
  if (kind_ == kIntelPt && has_times && (config & info(kPtTscBit)) != 0)
    settings.clock = {info(kTimeShift), info(kTimeMultiplier), info(kTimeZero)};
  return settings;
}

void HardwareTrace::adapt_period(const PtSettings& settings, Profile& profile) {
  if (!settings.clock && itrace_.calls)
    profile.note("The trace has no times, so its calls have counts only.");
  if (itrace_.unit == calls::Itrace::instructions) return;
  if (settings.clock) {
    if (itrace_.unit == calls::Itrace::ticks)
      itrace_.period = std::max<u64>(settings.clock->scale(itrace_.period), 1);
    return;
  }
  itrace_.unit = calls::Itrace::instructions;
  if (itrace_.samples) profile.note("The trace has no times, so the period counts instructions.");
}

// Always the earliest lane, so that a thread that moves between CPUs stays in order.
void HardwareTrace::run_lanes_until(u64 limit) {
  for (;;) {
    Lane* earliest = nullptr;
    u64 first = TraceDecoder::kEnded;
    u64 second = limit;
    for (Lane& lane : lanes_) {
      const u64 time = lane.decoder->time();
      second = std::min(second, std::max(first, time));
      if (time < first) earliest = &lane;
      first = std::min(first, time);
    }
    if (first > limit) return;
    earliest->follower->refresh();
    earliest->decoder->run_until(second);
  }
}

void HardwareTrace::apply(const TaskEvent& task, TraceContext& context) {
  Resolver& resolver = context.machine.resolver;
  if (task.kind == TaskEvent::exit) {
    // A trace without times is best decoded with the mappings that its thread ended with.
    for (Lane& lane : lanes_) {
      if (lane.queue->tid != task.tid) continue;
      lane.follower->refresh();
      lane.decoder->run_until(TraceDecoder::kTimeless);
    }
  } else {
    resolver.on_task(task);
  }
  if (task.kind == TaskEvent::exec || (task.kind == TaskEvent::fork && task.pid != task.parent_pid))
    context.machine.code_of(task.pid).forget();
  // Calls without times must not be ended at one.
  TaskEvent ending = task;
  if (!has_times_) ending.time = 0;
  context.stacks.on_task(ending, resolver.thread(task.pid, task.tid));
}

void HardwareTrace::apply(const Record& record, TraceContext& context) {
  if (const auto* task = std::get_if<TaskEvent>(&record.content)) {
    apply(*task, context);
  } else if (const auto* next = std::get_if<Switch>(&record.content)) {
    for (Lane& lane : lanes_)
      if (lane.queue->cpu == next->cpu) lane.follower->expect(next->pid, next->tid);
  } else if (const auto* kept = std::get_if<KeptSample>(&record.content)) {
    Sample sample = kept->sample;
    sample.thread = context.machine.resolver.thread(kept->pid, kept->tid);
    sample.end = context.stacks.of(sample.thread, sample.cpu)
                     .late_chain(kept->address, itrace_.added_chain_depth, context.chain);
    context.emit(sample, kept->pid);
  } else {
    const MappingEvent& mapping = *std::get<std::unique_ptr<MappingEvent>>(record.content);
    context.machine.resolver.on_mapping(mapping);
    context.machine.code_of(mapping.pid).forget();
  }
}

bool HardwareTrace::map_early(i32 pid, u64 address, Resolver& resolver) const {
  constexpr std::size_t kFarthest = 256;
  for (std::size_t index = next_record_; index < std::min(records_.size(), next_record_ + kFarthest);
       ++index) {
    const auto* mapping = std::get_if<std::unique_ptr<MappingEvent>>(&records_[index].content);
    if (mapping == nullptr || (*mapping)->pid != pid || address - (*mapping)->start >= (*mapping)->length)
      continue;
    resolver.on_mapping(**mapping);
    return true;
  }
  return false;
}

void HardwareTrace::decode(Resolver& resolver, Profile& profile, SampleSink& sink) {
  if (kind_ != kIntelPt && kind_ != kIntelBts)
    return profile.note("The file has a hardware trace that is neither Intel PT nor BTS, which is left out.");
  if (kind_ == kIntelPt && !can_decode_pt())
    return profile.note(
        "The file's Intel PT trace is left out, since this build has no libipt. Read it on x86-64.");
  const PtSettings settings = pt_settings();
  has_times_ = settings.clock.has_value();
  adapt_period(settings, profile);
  TraceContext context(itrace_, resolver, profile, sink);
  context.machine.map_early = [&](i32 pid, u64 address) { return map_early(pid, address, resolver); };
  for (auto& [key, queue] : queues_) {
    if (queue.records.empty()) continue;
    if (kind_ == kIntelPt && queue.cpu != kNoCpu && !has_times_) {
      profile.note(
          "A trace of each CPU needs times to tell its threads apart. Record with tsc=1, or --per-thread.");
      continue;
    }
    queue.is_snapshots = info(kind_ == kIntelPt ? kPtSnapshots : kBtsSnapshots) != 0;
    auto follower = std::make_unique<Follower>(context, queue.cpu);
    follower->expect(pids_.try_emplace(queue.tid, queue.tid).first->second, queue.tid);
    auto decoder =
        kind_ == kIntelPt ? make_pt_decoder(queue, *follower, settings) : make_bts_decoder(queue, *follower);
    lanes_.push_back({&queue, std::move(follower), std::move(decoder)});
  }
  for (next_record_ = 0; next_record_ < records_.size(); ++next_record_) {
    const Record& record = records_[next_record_];
    if (record.time > 0) run_lanes_until(std::min(record.time, TraceDecoder::kTimeless) - 1);
    apply(record, context);
  }
  run_lanes_until(TraceDecoder::kTimeless);
  context.stacks.finish();
  calls::note_gaps(profile, context.gaps);
  lanes_.clear();
}

}  // namespace rootward::branches
