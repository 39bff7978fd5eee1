#include "formats/perf/replay.h"

#include "formats/perf/deferred_chains.h"
#include "formats/perf/file_facts.h"
#include "formats/perf/file_identities.h"
#include "formats/perf/sample_stack.h"

namespace rootward::perf {
namespace {

constexpr u16 kMiscDroppedByFilter = 1 << 15;
constexpr Attribute::Flag kEnableOnExec{12};
constexpr EventId kNoEvent = ~EventId{0};

// perf dates the sums of its off-CPU samples here, so that they sort last.
constexpr u64 kOffCpuTime = ~u64{0} << 32;

// Since Linux 6.16, perf's off-CPU program sends each sample inside another's raw data.
void unwrap_off_cpu(SampleRecord& sample, std::vector<u64>& chain) {
  ByteReader in(sample.raw);
  const i32 pid = in.read<i32>();
  const i32 tid = in.read<i32>();
  const u64 period = in.read<u64>();
  const u64 count = in.read<u64>();
  if (!in.ok() || count > in.remaining() / 8) return;
  chain.resize(count);
  for (u64& word : chain) word = in.read<u64>();
  sample.pid = pid;
  sample.tid = tid;
  sample.period = period;
  sample.chain = chain;
}

class Replayer final : public RecordHandler {
 public:
  Replayer(const Reader& reader, const ReplayTargets& targets)
      : reader_(reader),
        info_(reader.info()),
        dialect_(info_.dialect()),
        to_(targets),
        identities_(reader),
        stacks_(info_),
        deferred_(targets.sink) {
    to_.sink.on_task({.kind = TaskEvent::rename, .pid = 0, .tid = 0, .comm = "swapper"});
  }

  void on_kernel_record(const Record& record) override {
    const Attribute& attribute = info_.attributes()[record.event];
    if (to_.observer != nullptr)
      to_.observer->on_kernel_record(attribute, record.type, record.time, record.bytes);
    switch (record.type) {
      case PERF_RECORD_SAMPLE: return on_sample(attribute, record);
      case PERF_RECORD_MMAP:
      case PERF_RECORD_MMAP2: return on_mapping(attribute, record.bytes);
      case PERF_RECORD_COMM:
      case PERF_RECORD_FORK:
      case PERF_RECORD_EXIT: return on_task(attribute, record.bytes);
      case PERF_RECORD_LOST:
      case PERF_RECORD_LOST_SAMPLES: return on_loss(attribute, record);
      case PERF_RECORD_THROTTLE: ++to_.profile.counters["throttled"]; return;
      case PERF_RECORD_KSYMBOL: return to_.symbols.add_ksymbol_record(record.bytes);
      case kDeferredChainRecord: return deferred_.on_chain_record(attribute, record.bytes);
      default: return;
    }
  }

  void on_tool_record(u32 type, Bytes record) override {
    if (type == kSimpleperfKallsymsRecord) to_.symbols.add_kallsyms_record(record);
    if (to_.observer != nullptr) to_.observer->on_tool_record(type, record);
  }

  void on_aux_trace(AuxTrace&& trace) override {
    has_aux_trace_ = true;
    if (to_.observer != nullptr) to_.observer->on_aux_trace(std::move(trace));
  }

  void finish() {
    deferred_.give_up();
    if (to_.observer != nullptr) to_.observer->finish();
    if (events_.empty()) declare_events();
    Profile& profile = to_.profile;
    profile.lost += std::max(lost_in_rings_, lost_by_final_count_) + lost_in_hardware_;
    describe_recording(info_, profile);
    if (samples_ > 0) note_unread_fields(info_, profile);
    describe_damage(reader_.damage(), profile);
    count_error(profile, "damaged_records", damaged_records_, "Damaged records were skipped or read in part");
    count_error(profile, "corrupt_chains", stacks_.corrupt_chains(),
                info_.has(kHiperfStackTableFeature)
                    ? "Call chains from hiperf's --dedup_stack are not read, so only their leaves are shown"
                    : "Corrupted call chains were skipped, and only their leaves are shown");
    count_error(profile, "unsupported_dumps", stacks_.unsupported_dumps(),
                "Only the stack dumps of 64-bit x86 and Arm programs can be unwound, and others were left");
    count_error(profile, "guest_samples", stacks_.guest_samples(),
                "Samples from inside a virtual machine are shown without frames");
    if (samples_ == 0 && to_.observer == nullptr) profile.note(why_no_samples(info_, has_aux_trace_));
  }

 private:
  u16 misc_of(Bytes record) const { return parse_header(record.data(), info_.swapped).misc; }

  bool is_of_guest(Bytes record) const {
    const unsigned mode = misc_of(record) & PERF_RECORD_MISC_CPUMODE_MASK;
    return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
  }

  void on_mapping(const Attribute& attribute, Bytes record) {
    // Their interpreted frames point at bytecode, which is mapped as data.
    const bool with_data = dialect_ == Dialect::simpleperf || dialect_ == Dialect::hiperf;
    std::optional<MappingEvent> mapping = parse_mapping(attribute, record, with_data);
    if (!mapping || is_of_guest(record)) return;
    identities_.complete(*mapping, to_.profile);
    if (mapping->pid == kKernelPid)
      to_.symbols.add_kernel_mapping(*mapping);
    else
      has_mappings_[static_cast<u32>(mapping->pid)] = true;
    if (to_.observer != nullptr) to_.observer->on_mapping(*mapping);
    to_.sink.on_mapping(*mapping);
  }

  void on_task(const Attribute& attribute, Bytes record) {
    std::optional<TaskEvent> task = parse_task(attribute, record);
    if (!task) {
      ++damaged_records_;
      return;
    }
    if (task->kind == TaskEvent::fork && task->pid != task->parent_pid) {
      // perf makes these up for processes that were running already, and then lists their own mappings.
      if ((misc_of(record) & PERF_RECORD_MISC_FORK_EXEC) != 0) task->parent_pid = task->parent_tid = 0;
      if (runs_user_code(task->parent_pid)) has_mappings_[static_cast<u32>(task->pid)] = true;
    }
    has_seen_exec_ |= task->kind == TaskEvent::exec;
    if (task->kind == TaskEvent::exec || task->kind == TaskEvent::exit) deferred_.give_up_on(task->tid);
    if (to_.observer != nullptr) to_.observer->on_task(*task);
    to_.sink.on_task(*task);
  }

  bool runs_user_code(i32 pid) { return has_mappings_.find(static_cast<u32>(pid)) != nullptr; }

  // perf's events start inside the exec of the command that it launches, just before
  // the record that says so. The user registers are then still perf's own.
  bool is_in_first_exec(const Attribute& attribute) const {
    return attribute.has(kEnableOnExec) && attribute.has(Attribute::comm_exec) && !has_seen_exec_ &&
           has_mappings_.size() == 0;
  }

  void on_loss(const Attribute& attribute, const Record& record) {
    const u64 lost = parse_lost(attribute, record.bytes);
    if (record.type == PERF_RECORD_LOST)
      lost_in_rings_ += lost;
    else if ((misc_of(record.bytes) & kMiscDroppedByFilter) == 0)
      // perf ends a file with each event's total, undated, which repeats the LOST records.
      (record.time == 0 ? lost_by_final_count_ : lost_in_hardware_) += lost;
  }

  // In the file's order, so that "the first event" is the first that perf was given.
  void declare_events() {
    // A sink may ask for the host before the last sample.
    if (const std::string host(info_.text(kHostNameFeature)); !host.empty())
      to_.profile.properties.emplace("host", host);
    for (std::size_t index = events_.size(); index < info_.attributes().size(); ++index) {
      const Attribute& attribute = info_.attributes()[index];
      const bool is_dummy = attribute.type == PERF_TYPE_SOFTWARE && attribute.config == PERF_COUNT_SW_DUMMY;
      events_.push_back(is_dummy ? kNoEvent : to_.profile.intern_event(event_of(attribute, dialect_)));
    }
  }

  EventId event_id(std::size_t index) {
    if (index >= events_.size()) declare_events();
    if (events_[index] == kNoEvent)
      events_[index] = to_.profile.intern_event(event_of(info_.attributes()[index], dialect_));
    return events_[index];
  }

  void on_sample(const Attribute& attribute, const Record& record) {
    const SampleVerdict verdict = parse_sample(attribute, record.bytes, sample_);
    if (verdict == SampleVerdict::unusable || verdict == SampleVerdict::damaged) ++damaged_records_;
    if (verdict == SampleVerdict::unusable) return;
    ++samples_;
    if (!record.user_stack.empty()) sample_.user_stack = record.user_stack;
    if (attribute.type == PERF_TYPE_SOFTWARE && attribute.config == PERF_COUNT_SW_BPF_OUTPUT &&
        attribute.name == kOffCpuEventName)
      unwrap_off_cpu(sample_, off_cpu_chain_);
    if (dialect_ == Dialect::rootward) sample_.chain = to_.symbols.join_inlined(sample_.chain);

    RawSample raw{.pid = sample_.pid, .tid = sample_.tid};
    raw.sample.time = sample_.time < kOffCpuTime ? sample_.time : 0;
    raw.sample.value = static_cast<i64>(sample_.period);
    raw.sample.cpu = sample_.cpu;
    raw.sample.event = event_id(record.event);
    const bool has_user_side = sample_.pid != 0 && (runs_user_code(sample_.pid) || has_mappings_.size() == 0);
    const std::optional<u64> cookie = stacks_.fill(attribute, sample_, verdict, has_user_side, raw);
    if (is_in_first_exec(attribute) && !raw.kernel_chain.empty() &&
        (raw.capture != nullptr || !raw.user_chain.empty())) {
      raw.capture = nullptr;
      raw.user_chain = {};
      raw.chain_end = StackEnd::kernel_only;
    }
    if (to_.observer != nullptr && !to_.observer->on_sample(attribute, sample_, raw)) return;
    if (sample_.counters.empty())
      pass_on(raw, cookie);
    else
      pass_on_for_each_counter(attribute, record.event, raw, cookie);
  }

  void pass_on(const RawSample& raw, const std::optional<u64>& cookie) {
    if (cookie)
      deferred_.hold(raw, *cookie);
    else
      to_.sink.on_sample(raw);
  }

  // With `perf record -e '{a,b}:S'` only the leader samples, and reads its whole group each
  // time. Each member gets a sample too, worth what it has counted since the last one.
  void pass_on_for_each_counter(const Attribute& attribute, std::size_t own_event, RawSample raw,
                                const std::optional<u64>& cookie) {
    RawSample member = raw;
    member.sample.flags |= Sample::synthesized;
    for (const Counter& counter : sample_.counters) {
      const std::optional<std::size_t> event = info_.event_with_id(counter.id);
      if (!event) continue;
      u64& last = counter_values_[{counter.id, attribute.has(Attribute::inherit) ? sample_.tid : 0}];
      const u64 before = std::exchange(last, counter.value);
      const auto growth = static_cast<i64>(counter.value >= before ? counter.value - before : counter.value);
      if (*event == own_event) {
        raw.sample.value = growth;
      } else if (growth != 0) {
        member.sample.event = event_id(*event);
        member.sample.value = growth;
        pass_on(member, cookie);
      }
    }
    pass_on(raw, cookie);
  }

  const Reader& reader_;
  const FileInfo& info_;
  Dialect dialect_;
  ReplayTargets to_;
  FileIdentities identities_;
  SampleStacks stacks_;
  DeferredChains deferred_;

  SampleRecord sample_;
  std::vector<u64> off_cpu_chain_;
  std::vector<EventId> events_;
  HashMap<u64, bool> has_mappings_;
  std::map<std::pair<u64, i32>, u64> counter_values_;

  u64 samples_ = 0;
  u64 damaged_records_ = 0;
  u64 lost_in_rings_ = 0;
  u64 lost_in_hardware_ = 0;
  u64 lost_by_final_count_ = 0;
  bool has_aux_trace_ = false;
  bool has_seen_exec_ = false;
};

}  // namespace

void replay(Reader& reader, const ReplayTargets& targets, const Reader::Progress& on_progress) {
  reader.expansion().watch(targets.profile);
  Replayer replayer(reader, targets);
  reader.read(replayer, on_progress);
  replayer.finish();
}

}  // namespace rootward::perf
