#include "hwtrace/branch_observer.h"

#include <algorithm>

#include "base/text.h"
#include "hwtrace/hardware_trace.h"
#include "hwtrace/lbr.h"

namespace rootward {
namespace {

u32 lbr_depth_of(const perf::FileInfo& file) {
  ByteReader in(file.feature(perf::kCpuPmuCapabilitiesFeature), file.swapped);
  const auto text = [&] { return perf::padded_text(in.take(in.read<u32>())); };
  for (u32 left = in.read<u32>(); left > 0 && in.ok(); --left) {
    const std::string_view name = text();
    const std::string_view value = text();
    if (name == "branches") return static_cast<u32>(parse_unsigned(trim(value)).value_or(0));
  }
  return 0;
}

class BranchObserver final : public perf::Observer {
 public:
  BranchObserver(const perf::FileInfo& file, const BranchOptions& options, const calls::Itrace& itrace,
                 Resolver& resolver, Profile& profile, SampleSink& sink)
      : options_(options),
        resolver_(resolver),
        profile_(profile),
        sink_(sink),
        lbr_(lbr_depth_of(file), options.stitch_lbr),
        trace_(file, itrace) {}

  void on_tool_record(u32 type, Bytes record) override {
    if (type == perf::kAuxtraceInfoRecord && !options_.branch_stack) trace_.set_info(record);
  }

  void on_aux_trace(perf::AuxTrace&& trace) override {
    if (trace_.is_present()) trace_.add_trace(std::move(trace));
  }

  void on_kernel_record(const perf::Attribute& attribute, u32 type, u64 /*time*/, Bytes record) override {
    if (trace_.is_present()) trace_.add_record(attribute, type, record);
  }

  void on_mapping(const MappingEvent& mapping) override {
    if (trace_.is_present()) trace_.add_mapping(mapping);
  }

  void on_task(const TaskEvent& task) override {
    if (trace_.is_present()) trace_.add_task(task);
    if (task.kind != TaskEvent::rename) lbr_.forget(task.tid);
  }

  bool on_sample(const perf::Attribute& attribute, const perf::SampleRecord& record,
                 RawSample& raw) override {
    if (options_.branch_stack) {
      add_branches(record, raw);
      return false;
    }
    if (branches::has_lbr_call_stacks(attribute)) lbr_.fill(record, raw);
    return attribute.samples(PERF_SAMPLE_CALLCHAIN) || !trace_.keep_sample(raw, record.ip);
  }

  void finish() override {
    if (const std::string note = lbr_.note(); !note.empty()) profile_.note(note);
    if (trace_.is_present())
      trace_.decode(resolver_, profile_, sink_);
    else if (!options_.itrace.empty())
      profile_.note("The file has no hardware trace for --itrace to decode.");
  }

 private:
  void add_branches(const perf::SampleRecord& record, const RawSample& raw) {
    constexpr u64 kMispredicted = 1;
    if (record.branches.empty()) return;
    Sample sample{.time = raw.sample.time,
                  .thread = resolver_.thread(raw.pid, raw.tid),
                  .cpu = raw.sample.cpu,
                  .event = raw.sample.event};
    const auto extend = [&](StackId stack, u64 address) {
      const i32 owner = calls::is_kernel_address(address) ? kKernelPid : raw.pid;
      return profile_.stacks.intern(stack, resolver_.frame_at(owner, address, false));
    };
    for (const perf::Branch& branch : record.branches) {
      if (branch.from == 0 && branch.to == 0) continue;
      sample.stack = extend(extend(kEmptyStack, branch.from), branch.to);
      sample.value = static_cast<i64>(branch.flags & kMispredicted);
      sink_.add(sample);
    }
  }

  const BranchOptions options_;
  Resolver& resolver_;
  Profile& profile_;
  SampleSink& sink_;
  branches::LbrStacks lbr_;
  branches::HardwareTrace trace_;
};

}  // namespace

std::unique_ptr<perf::Observer> make_branch_observer(const perf::FileInfo& file, const BranchOptions& options,
                                                     Resolver& resolver, Profile& profile, SampleSink& sink) {
  // Tracing hardware has no fixed number among the kinds of event.
  const auto may_have_branches = [](const perf::Attribute& attribute) {
    return attribute.samples(PERF_SAMPLE_BRANCH_STACK) || attribute.type >= PERF_TYPE_MAX;
  };
  if (!options.branch_stack && options.itrace.empty() &&
      std::none_of(file.attributes().begin(), file.attributes().end(), may_have_branches))
    return nullptr;
  const Result<calls::Itrace> itrace = calls::parse_itrace(options.itrace);
  if (!itrace) profile.note("The --itrace options are ignored: " + itrace.error().message + ".");
  return std::make_unique<BranchObserver>(file, options, itrace ? *itrace : calls::Itrace{}, resolver,
                                          profile, sink);
}

}  // namespace rootward
