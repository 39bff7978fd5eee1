#include "collectors/cpu/kernel_sampler.h"

#include <cerrno>

#include "capture/processor.h"
#include "formats/perf/sample_stack.h"
#include "process/live_process.h"

namespace rootward {
namespace {

constexpr u64 kLongestBridgedGap = 600'000'000;
constexpr u64 kMapsLifetime = 5'000'000'000;
constexpr std::size_t kMostMapsKept = 64;

u64 sp_of(const CopiedSample& sample) { return sample.capture->registers[host::kStackPointer]; }

}  // namespace

KernelSampler::KernelSampler(Session& session, PerfRings rings, const std::vector<SampledEvent>& events,
                             u64 stack_budget, bool chains_lack_user_side)
    : rings_(std::move(rings)),
      events_(events, rings_),
      intake_(session, events, session.target().is_command() || session.target().is_attached()),
      stack_budget_(stack_budget),
      chains_lack_user_side_(chains_lack_user_side),
      has_priority_(session.has_priority()) {}

Result<> KernelSampler::start() {
  events_.enable();
  drained_at_ = monotonic_now();
  return intake_.start();
}

void KernelSampler::stop() {
  events_.disable();
  is_stopped_ = true;
}

// A loss is written to its ring only ahead of the next record, which may come much later or never. So the
// kernel is asked as soon as a ring is found full. Some kernels also count the ticks that a timer skipped as
// lost, and write nothing. So it is asked before each comparison too, which would count them a second time.
void KernelSampler::ask_for_losses() {
  constexpr u64 kLongestPause = 1'000'000'000;
  const u64 start = monotonic_now();
  read_losses_ = events_.read_lost(SampledEvents::all);
  const u64 end = monotonic_now();
  // Many threads on many CPUs make this slow, and it gets a hundredth of the time.
  earliest_comparison_ = end + std::min((end - start) * 100, kLongestPause);
}

void KernelSampler::count_losses(std::optional<u64> full_since, u64 drain_start,
                                 std::span<const std::unique_ptr<CopiedSample>> samples, RecordQueue& queue) {
  const u64 now = monotonic_now();
  const u64 start = full_since.value_or(drained_at_);
  // If we were held up meanwhile, a ring that was read early has been filling since.
  drained_at_ = drain_start;
  const u64 known = std::max(announced_losses_, read_losses_);
  if (known <= counted_losses_) return;
  const u64 lost = known - std::exchange(counted_losses_, known);
  // A ring has room again as soon as its draining begins, unless a slow drain is what filled it.
  const u64 end = drain_start > start + (now - drain_start) ? drain_start : now;
  // When we wait for our turn on a CPU has nothing to do with what the program does, so the samples beside a
  // brief gap can stand for it. Those beside a long one cannot.
  if (intake_.shedding() == 1 || now > start + kLongestBridgedGap || samples.empty() ||
      events_.events().size() > 1)
    return spread_over(start, end, lost, [&](u64 time, u64 part) { intake_.add_lost(time, part, queue); });
  for (std::size_t index = 0; index < samples.size(); ++index)
    intake_.add_weight(samples[index]->raw,
                       lost * (index + 1) / samples.size() - lost * index / samples.size(), queue);
}

// Without the right to a higher priority, this thread gets one thread's share of a crowded machine. If it
// needs more it is kept waiting, and the rings lose whole stretches of time. Passing over samples without
// copying them, and not waking for each, brings its need below its share.
void KernelSampler::adjust_shedding() {
  constexpr u64 kCalm = 500'000'000;
  if (!has_priority_ && rings_.least_room() < perf::kLargestRecord) {
    intake_.shed(std::clamp<u32>(2 * intake_.shedding(), 8, 64));
    calm_since_ = monotonic_now();
  } else if (intake_.shedding() > 1 && drained_at_ > calm_since_ + kCalm) {
    intake_.shed(intake_.shedding() / 2);
    calm_since_ = drained_at_;
  }
}

void KernelSampler::drain(RecordQueue& queue) {
  const bool compares =
      (is_stopped_ || drained_at_ > earliest_comparison_) && intake_.begin_round(is_stopped_);
  std::vector<std::unique_ptr<CopiedSample>> samples;
  u64 newest = drained_at_;  // In the ring that is being read.
  std::optional<u64> full_since;
  const auto on_record = [&](Bytes record) {
    const u32 type = perf::parse_header(record.data()).type;
    if (type == PERF_RECORD_THROTTLE) {
      queue.add_count(newest, "throttled", 1);
      intake_.add_throttled();
    }
    if (type == PERF_RECORD_LOST) announced_losses_ += perf::parse_lost({}, record);
    if (type != PERF_RECORD_SAMPLE) return;
    if (std::unique_ptr<CopiedSample> sample = read_sample(record, queue))
      samples.push_back(std::move(sample));
    newest = std::max(newest, parsed_.time);
  };
  adjust_shedding();
  const u64 drain_start = monotonic_now();
  rings_.drain(on_record, [&](u64 room) {
    if (room < perf::kLargestRecord) full_since = std::min(full_since.value_or(newest), newest);
    newest = drained_at_;
  });
  if (full_since || compares || is_stopped_) ask_for_losses();
  count_losses(full_since, drain_start, samples, queue);
  intake_.end_round(queue);

  std::map<i32, std::vector<CopiedSample*>> cut_by_thread;
  for (const auto& sample : samples) {
    if (!sample->capture || sample->capture->arch == Arch::other) continue;
    const u64 end = stack_of(*sample).end;
    if (end != 0 && sample->memory_at(end - sizeof(u64), 1) == nullptr)
      cut_by_thread[sample->raw.tid].push_back(sample.get());
  }
  for (const auto& [tid, cut] : cut_by_thread) read_stack_again(cut);
  for (auto& sample : samples) {
    sample->seal();
    queue.add(std::move(sample));
  }
}

std::unique_ptr<CopiedSample> KernelSampler::read_sample(Bytes record, RecordQueue& queue) {
  const bool has_id = record.size() >= perf::kRecordHeaderSize + sizeof(u64);
  const SampledEvent* event =
      has_id ? events_.find(load<u64>(record.data() + perf::kRecordHeaderSize)) : nullptr;
  if (event == nullptr || perf::parse_sample(perf::attribute_of(event->spec.attribute), record, parsed_) !=
                              perf::SampleVerdict::intact) {
    intake_.add_lost(drained_at_, 1, queue);
    return nullptr;
  }
  if (events_.is_duplicate(parsed_.id, parsed_.tid)) return nullptr;
  auto sample = std::make_unique<CopiedSample>();
  sample->raw.pid = parsed_.pid;
  sample->raw.tid = parsed_.tid;
  sample->raw.sample.time = parsed_.time;
  sample->raw.sample.cpu = parsed_.cpu;
  if (!intake_.admit(*event, parsed_.period, sample->raw, queue)) return nullptr;
  read_user_side(event->spec.attribute, *sample);
  return sample;
}

void KernelSampler::read_user_side(const perf_event_attr& attribute, CopiedSample& sample) const {
  const perf::CallChain chain = perf::split_chain(parsed_.chain, parsed_.cpu_mode());
  const bool in_kernel = parsed_.cpu_mode() != PERF_RECORD_MISC_USER;
  const bool has_chain = (attribute.sample_type & PERF_SAMPLE_CALLCHAIN) != 0;
  const bool is_full = has_chain && chain.frames >= attribute.sample_max_stack;
  const bool lacks_user_side = in_kernel && chain.user.empty();
  StackEnd& end = sample.raw.chain_end;
  sample.kernel_chain.assign(chain.kernel.begin(), chain.kernel.end());
  if (in_kernel && chain.kernel.empty()) sample.kernel_chain = {parsed_.ip};
  // The kernel gives no user chain for its own threads, nor for a process whose memory has gone.
  if (lacks_user_side)
    end = !has_chain || is_full || chains_lack_user_side_ ? StackEnd::max_stack : StackEnd::kernel_only;

  if (parsed_.user_registers.abi != PERF_SAMPLE_REGS_ABI_NONE && attribute.sample_stack_user != 0) {
    Capture& capture = sample.capture.emplace();
    capture.registers =
        registers_from_perf(kHostArch, attribute.sample_regs_user, parsed_.user_registers.values);
    if (parsed_.user_registers.abi != PERF_SAMPLE_REGS_ABI_64) capture.arch = Arch::other;
    capture.beyond_copy = StackEnd::dump_end;
    sample.add_memory(sp_of(sample), parsed_.user_stack);
    return;
  }
  if (lacks_user_side) return;
  if ((attribute.sample_type & PERF_SAMPLE_BRANCH_STACK) != 0) {
    // A branch record holds the call's own address; any address just past it names the same call.
    sample.user_chain = {in_kernel ? chain.user.front() : parsed_.ip};
    for (const perf::Branch& call : parsed_.branches) sample.user_chain.push_back(call.from + 1);
    return;
  }
  sample.raw.link_register = perf::link_register_of(kHostArch, attribute.sample_regs_user, parsed_);
  sample.user_chain.assign(chain.user.begin(), chain.user.end());
  if (chain.user.empty()) sample.user_chain = {parsed_.ip};
  if (is_full || chain.user.empty()) end = chain.corrupt ? StackEnd::corrupt : StackEnd::max_stack;
}

KernelSampler::ThreadStack& KernelSampler::stack_of(const CopiedSample& sample) {
  const i32 tid = sample.raw.tid;
  const u64 sp = sp_of(sample);
  if (stacks_.size() > 1 << 16) stacks_.clear();
  ThreadStack& stack = stacks_[tid];
  if ((sp >= stack.start && sp < stack.end) || monotonic_now() < stack.next_read) return stack;
  if (sample.raw.sample.time > maps_expiry_) {
    maps_.clear();
    maps_expiry_ = sample.raw.sample.time + kMapsLifetime;
  }
  std::vector<MapsLine>& lines = maps_[sample.raw.pid];
  const auto find_in_maps = [&] {
    for (const MapsLine& line : lines) {
      const MappingEvent& area = line.mapping;
      // The main thread's stack grows downwards.
      const u64 room = area.file.path == "[stack]" ? std::min(area.start, stack_budget_) : 0;
      if (sp >= area.start - room && sp < area.start + area.length)
        return ThreadStack{area.start - room, area.start + area.length};
    }
    return ThreadStack{};
  };
  stack = find_in_maps();
  if (stack.end != 0) return stack;
  lines = read_process_maps(tid);
  stack = find_in_maps();
  if (maps_.size() > kMostMapsKept) maps_expiry_ = 0;
  // A thread that moves between stacks must not have us read its maps at every sample.
  if (stack.end == 0 || lines.size() > 1000) stack.next_read = monotonic_now() + 10'000'000;
  return stack;
}

void KernelSampler::read_stack_again(const std::vector<CopiedSample*>& samples) {
  const i32 tid = samples.front()->raw.tid;
  ThreadStack& stack = stacks_[tid];
  u64 start = stack.end;
  for (const CopiedSample* sample : samples)
    if (sp_of(*sample) >= stack.start) start = std::min(start, sp_of(*sample));
  if (start >= stack.end || monotonic_now() < stack.next_read) return;

  auto copy = std::make_shared<std::vector<u8>>(std::min(stack.end - start, stack_budget_));
  copy->resize(read_process_memory(tid, start, *copy));
  was_denied_memory_ |= copy->empty() && errno == EPERM;
  const u64 now = monotonic_now();
  // A nanosecond a byte keeps these reads to a fraction of one CPU, however large the stack.
  if (copy->size() > 1 << 20) stack.next_read = now + copy->size();
  for (CopiedSample* sample : samples) {
    sample->later_copy = copy;
    sample->capture->later.address = start;
    sample->capture->later_time = now;
  }
}

void KernelSampler::report(ErrorCounts& counts) const {
  if (was_denied_memory_)
    counts.notes.emplace_back(
        "The program's memory could not be read, so few long stacks were joined. Launch it with rootward, "
        "run under sudo, or: "
        "sudo sysctl -w kernel.yama.ptrace_scope=0");
}

}  // namespace rootward
