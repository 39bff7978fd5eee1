// encode_trace FOLDER REPEATS PROGRAM [ARGUMENT...]
//
// Single-steps a program, and writes what it executed as the perf.data files that tracing hardware
// would have given. steps.txt is the truth: address, stack pointer and kind of each instruction.
// Step N happens at kStart + N * kStepTime. With REPEATS above 1 there is only pt.data, that much longer.
#include <fmt/core.h>

#include "formats/perf/encode.h"
#include "os/output_file.h"
#include "trace_encoding/pt_writer.h"
#include "trace_encoding/simulated_rings.h"

namespace rootward::trace_encoding {
namespace {

using perf::Attribute;

constexpr u64 kStart = 1'000'000'000;
constexpr u64 kStepTime = 10;
constexpr i32 kPid = 100;
constexpr u32 kTracePmu = 8;
constexpr u64 kTscBit = 1 << 10;
constexpr u64 kInterruptReturn = 0xffffffff81000000;
constexpr u32 kLbrDepth = 16;
constexpr std::size_t kLbrPeriod = 23;
constexpr std::size_t kSlice = 1500;
// So that threads move at every kind of instruction, wherever this processor's C library puts them.
constexpr std::size_t kShortSlice = 7;

class Recording {
 public:
  Recording(const Execution& execution, Attribute attribute, int processes = 1)
      : attribute_(std::move(attribute)) {
    attribute_.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attribute_.sample_period = 1;
    attribute_.ids = {1};
    for (const auto flag : {Attribute::sample_id_all, Attribute::exclude_kernel, Attribute::mmap,
                            Attribute::mmap2, Attribute::comm, Attribute::task, Attribute::context_switch})
      attribute_.set(flag);
    for (i32 pid = kPid; pid < kPid + processes; ++pid) {
      append_task(records_, attribute_, {TaskEvent::exec, kStart - 200, pid, pid, 0, 0, "traced"});
      for (MappingEvent mapping : execution.mappings) {
        mapping.time = kStart - 100;
        mapping.pid = pid;
        append_mapping(records_, attribute_, mapping);
      }
    }
  }

  // If `is_drained`, all goes through simulated rings and the recorder's own code.
  void announce(perf::TraceKind kind, const std::vector<u64>& info, bool is_drained) {
    if (is_drained) {
      perf_event_attr attribute{};
      const std::string encoded = encode_attribute(attribute_);
      std::memcpy(&attribute, encoded.data(), encoded.size());
      rings_.emplace(AuxEvent{attribute_.name, kind, attribute, info});
      rings_->stream += std::exchange(records_, {});
      return;
    }
    std::string body;
    append_raw(body, u64{kind});
    for (const u64 field : info) append_raw(body, field);
    std::string record;
    perf::append_record(record, perf::kAuxtraceInfoRecord, 0, body);
    records_.insert(0, record);
  }

  void add_kernel_record(u32 type, std::initializer_list<u64> fields, i32 pid, u64 time, u32 cpu) {
    std::string body;
    for (const u64 field : fields) append_raw(body, field);
    append_kernel_record(records_, attribute_, type, 0, body,
                         {.pid = pid, .tid = pid, .time = time, .id = 1, .cpu = cpu});
    if (rings_) rings_->add_record(cpu, std::exchange(records_, {}));
  }

  // Gives the offset in the AUX area after it.
  u64 add_trace(std::string trace, u32 cpu, u64 time) {
    if (rings_) return heads_[cpu] = rings_->add_trace(cpu, trace);
    const u64 offset = std::exchange(heads_[cpu], heads_[cpu] + trace.size());
    trace.resize((trace.size() + 7) / 8 * 8);
    std::string body;
    for (const u64 field : {trace.size(), offset, time}) append_raw(body, field);
    for (const u32 field : {cpu == kNoCpu ? 0 : cpu, cpu == kNoCpu ? u32{kPid} : kNoCpu, cpu, 0U})
      append_raw(body, field);
    perf::append_record(records_, perf::kAuxtraceRecord, 0, body);
    records_ += trace;
    return heads_[cpu];
  }

  void add_sample(perf::SampleRecord sample) {
    sample.id = 1;
    append_sample(records_, attribute_, sample);
  }

  std::string file(std::map<u32, std::string> features = {}) {
    if (rings_) {
      for (const auto& [cpu, head] : heads_) rings_->drain(cpu);
      return rings_->stream;
    }
    features[perf::kArchFeature] = perf::text_feature("x86_64");
    return perf::FileOutline{{attribute_}, std::move(features)}.around(records_);
  }

 private:
  Attribute attribute_;
  std::string records_;
  std::map<u32, u64> heads_;
  std::optional<SimulatedRings> rings_;
};

struct Slice {
  i32 pid;
  u32 cpu;
  std::size_t first;  // Of the steps, like end.
  std::size_t end;
  u64 time;
};

// One thread alone, or two processes that run the program in turns and wander between two CPUs.
std::vector<Slice> schedule(const Execution& execution, bool per_cpu, std::size_t length, u64 repeats = 1) {
  const std::size_t steps = execution.steps.size();
  std::vector<Slice> slices;
  for (u64 round = 0; !per_cpu && round < repeats; ++round)
    slices.push_back({kPid, kNoCpu, 0, steps, kStart + round * (steps + 10) * kStepTime});
  for (std::size_t first = 0; per_cpu && first < steps; first += length) {
    for (const i32 pid : {kPid, kPid + 1}) {
      const auto cpu = static_cast<u32>(slices.size() / 3 % 2);
      slices.push_back({pid, cpu, first, std::min(first + length, steps),
                        kStart + slices.size() * (length + 100) * kStepTime});
    }
  }
  return slices;
}

u64 target_of(const Execution& execution, std::size_t step) {
  return step + 1 < execution.steps.size() ? execution.steps[step + 1].address : 0;
}

u64 end_of(const Slice& slice) { return slice.time + (slice.end - slice.first) * kStepTime; }

struct PtOptions {
  bool per_cpu = false;
  bool is_drained = false;
  bool timed = true;
  bool overflows = false;  // The tenth of the steps after the first half is lost.
  bool aborts = false;     // Now and then, some steps first run in a transaction that is aborted.
  bool samples = false;    // One without a call chain in each system call.
  u64 repeats = 1;
};

void abort_some_steps(const Execution& execution, std::size_t first, u64 time, PtWriter& writer) {
  std::size_t end = first;
  writer.begin_transaction(execution.steps[first].address);
  for (; end < first + 150 && execution.steps[end].flow != Flow::system_call &&
         !execution.steps[end].interrupted;
       ++end)
    writer.add(execution.steps[end], target_of(execution, end), time);
  writer.abort_transaction(execution.steps[end].address, execution.steps[first].address);
}

std::string encode_pt(const Execution& execution, const PtOptions& options) {
  using enum perf::TraceInfo;
  Recording recording(execution,
                      {.type = kTracePmu,
                       .config = options.timed ? kTscBit : 0,
                       .sample_type = options.per_cpu ? u64{PERF_SAMPLE_CPU} : 0,
                       .name = "intel_pt//u"},
                      options.per_cpu ? 2 : 1);
  std::vector<u64> info(kPtInfoCount);
  info[kPmuType] = kTracePmu;
  info[kTimeMultiplier] = info[kHasTimeZero] = 1;
  info[kPtTscBit] = kTscBit;
  info[kPtNoCompressionBit] = kTscBit << 1;
  info[kPtSwitchRecords] = options.per_cpu ? 2 : 0;
  info[kPtPerCpu] = options.per_cpu ? 1 : 0;
  recording.announce(perf::kIntelPt, info, options.is_drained);

  std::map<u32, PtWriter> writers;
  const std::vector<Slice> slices =
      schedule(execution, options.per_cpu, options.is_drained ? kShortSlice : kSlice, options.repeats);
  const std::size_t steps = execution.steps.size();
  for (const Slice& slice : slices) {
    PtWriter& writer = writers.try_emplace(slice.cpu, options.timed).first->second;
    if (options.per_cpu)
      recording.add_kernel_record(PERF_RECORD_SWITCH, {}, slice.pid, slice.time - 50, slice.cpu);
    writer.schedule(slice.time - 20);
    for (std::size_t step = slice.first; step < slice.end; ++step) {
      if (options.overflows && step == steps / 2)
        writer.overflow(execution.steps[step += steps / 10].address);
      const Executed& executed = execution.steps[step];
      const u64 time = slice.time + (step - slice.first) * kStepTime;
      if (options.aborts && step % 500 == 0 && writer.is_enabled())
        abort_some_steps(execution, step, time, writer);
      writer.add(executed, target_of(execution, step), time);
      if (options.samples && executed.flow == Flow::system_call)
        recording.add_sample(
            {{.pid = kPid, .tid = kPid, .time = time + 1}, PERF_RECORD_MISC_USER, executed.address});
      if (step % 20011 == 1000) recording.add_trace(writer.take(), slice.cpu, end_of(slice));
    }
    writer.interrupt(target_of(execution, slice.end - 1), end_of(slice));
    recording.add_trace(writer.take(), slice.cpu, end_of(slice));
  }
  return recording.file();
}

std::string encode_bts(const Execution& execution, bool per_cpu) {
  Recording recording(
      execution,
      {.type = kTracePmu, .sample_type = per_cpu ? u64{PERF_SAMPLE_CPU} : 0, .name = "intel_bts//u"},
      per_cpu ? 2 : 1);
  recording.announce(perf::kIntelBts, {kTracePmu, 0, 1, 0, 1, 0}, per_cpu);
  const std::vector<Slice> slices = schedule(execution, per_cpu, kShortSlice);
  for (const Slice& slice : slices) {
    std::string trace;
    const auto add = [&trace](u64 from, u64 to) {
      for (const u64 field : {from, to, u64{0}}) append_raw(trace, field);
    };
    add(kInterruptReturn, execution.steps[slice.first].address);
    for (std::size_t index = slice.first; index < slice.end; ++index) {
      const Executed& step = execution.steps[index];
      const u64 to = target_of(execution, index);
      if (step.interrupted || step.flow == Flow::system_call) {
        if (to != 0 && index + 1 < slice.end) add(kInterruptReturn, to);
      } else if (step.flow != Flow::none && (step.flow != Flow::conditional || to != step.next)) {
        add(step.address, to);
      }
    }
    add(0, 0);  // perf leaves out the last record.
    const u64 head = recording.add_trace(trace, slice.cpu, end_of(slice));
    recording.add_kernel_record(PERF_RECORD_AUX, {head - trace.size(), trace.size(), 0}, slice.pid,
                                end_of(slice), slice.cpu);
  }
  return recording.file();
}

std::string encode_lbr(const Execution& execution, bool call_stacks) {
  Attribute attribute{.sample_type = PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_PERIOD, .name = "cycles:u"};
  attribute.branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_HW_INDEX |
                                 (call_stacks ? PERF_SAMPLE_BRANCH_CALL_STACK : PERF_SAMPLE_BRANCH_ANY);
  if (call_stacks) attribute.sample_type |= PERF_SAMPLE_CALLCHAIN;
  Recording recording(execution, attribute);
  std::vector<perf::Branch> branches;
  std::vector<u64> slots;  // Where each open call's return address is.
  std::size_t overwritten = 0;
  for (std::size_t index = 0; index < execution.steps.size(); ++index) {
    const Executed& step = execution.steps[index];
    for (; !slots.empty() && slots.back() < step.stack_pointer; slots.pop_back()) branches.pop_back();
    overwritten = std::clamp(overwritten, branches.size() - std::min<std::size_t>(branches.size(), kLbrDepth),
                             branches.size());
    if (index % kLbrPeriod == 0) {
      const std::vector<perf::Branch> ring(branches.rbegin(),
                                           branches.rend() - static_cast<std::ptrdiff_t>(overwritten));
      const u64 chain[] = {PERF_CONTEXT_USER, step.address};
      perf::SampleRecord sample{{.pid = kPid, .tid = kPid, .time = kStart + index * kStepTime},
                                PERF_RECORD_MISC_USER,
                                step.address};
      sample.period = 1;
      sample.chain = chain;
      sample.branches = ring;
      sample.branch_hw_index = branches.size() % kLbrDepth;
      recording.add_sample(sample);
    }
    const u64 to = target_of(execution, index);
    const bool is_call = step.flow == Flow::call || step.flow == Flow::indirect_call;
    if (step.interrupted || to == step.next || to == 0 || (call_stacks && !is_call)) continue;
    const u64 mispredicted = step.flow == Flow::indirect_call ? 1 : 2;
    branches.push_back({step.address, to, mispredicted});
    if (call_stacks) slots.push_back(step.stack_pointer - 8);
  }
  std::string capabilities;
  append_raw(capabilities, u32{1});
  capabilities += perf::text_feature("branches") + perf::text_feature(std::to_string(kLbrDepth));
  return recording.file({{perf::kBranchStackFeature, ""}, {perf::kCpuPmuCapabilitiesFeature, capabilities}});
}

std::string describe_steps(const Execution& execution) {
  std::string text;
  for (const Executed& step : execution.steps) {
    const bool is_call = step.flow == Flow::call || step.flow == Flow::indirect_call;
    const char* kind = step.interrupted         ? "signal"
                       : is_call                ? "call"
                       : step.flow == Flow::ret ? "return"
                                                : "other";
    text += fmt::format("{:x} {:x} {:x} {}\n", step.address, step.next, step.stack_pointer, kind);
  }
  return text;
}

Result<> encode_all(const std::string& folder, u64 repeats, char** command) {
  RW_ASSIGN(const Execution execution, single_step(command));
  std::map<std::string, std::string> files = {{"pt.data", encode_pt(execution, {.repeats = repeats})}};
  if (repeats == 1) {
    files.insert({{"steps.txt", describe_steps(execution)},
                  {"pt-cpus.data", encode_pt(execution, {.per_cpu = true})},
                  {"pt-drained.data", encode_pt(execution, {.per_cpu = true, .is_drained = true})},
                  {"pt-aborts.data", encode_pt(execution, {.aborts = true})},
                  {"pt-samples.data", encode_pt(execution, {.samples = true})},
                  {"pt-timeless.data", encode_pt(execution, {.timed = false})},
                  {"pt-overflow.data", encode_pt(execution, {.overflows = true})},
                  {"bts.data", encode_bts(execution, false)},
                  {"bts-drained.data", encode_bts(execution, true)},
                  {"lbr-calls.data", encode_lbr(execution, true)},
                  {"lbr-branches.data", encode_lbr(execution, false)}});
  }
  for (const auto& [name, content] : files) {
    RW_ASSIGN(OutputFile out, OutputFile::create(std::string(folder).append("/").append(name)));
    out.write(content);
    RW_TRY(out.commit());
  }
  return {};
}

}  // namespace
}  // namespace rootward::trace_encoding

int main(int count, char** words) {
  using namespace rootward;
  const auto repeats = count > 3 ? parse_unsigned(words[2]) : std::nullopt;
  const Result<> done = repeats ? trace_encoding::encode_all(words[1], *repeats, words + 3)
                                : Error{"usage: encode_trace FOLDER REPEATS PROGRAM [ARGUMENT...]"};
  if (!done) fmt::print(stderr, "encode_trace: {}\n", done.error().message);
  return done ? 0 : 1;
}
