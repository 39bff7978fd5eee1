#include "record/runs.h"

#include "capture/event_spec.h"
#include "collectors/calls/call_collector.h"
#include "collectors/cpu/cpu_collector.h"
#include "collectors/cpu/ptrace_choice.h"
#include "collectors/trace/catalog.h"
#include "collectors/trace/trace_collector.h"
#include "collectors/waits/wait_collector.h"
#include "record/chain_choice.h"
#include "sinks/file/file_sink.h"

namespace rootward {
namespace {

// Records into `sinks`, and into a file at `path` unless that is empty.
Result<RunResult> record_with_file(RunOptions run, std::span<Collector* const> collectors,
                                   std::vector<Sink*> sinks, const std::string& path) {
  run.target.launch.stdout_to_stderr |= path == "-";
  std::unique_ptr<FileSink> file;
  if (!path.empty()) {
    RW_ASSIGN(file, FileSink::create(path));
    sinks.insert(sinks.begin(), file.get());
  }
  RW_ASSIGN(RunSummary summary, record(run, collectors, sinks));
  return RunResult{std::move(summary), file ? file->size() : 0};
}

Result<RunResult> collect_profile(RunOptions run, const ProfileRequest& request) {
  SamplingOptions sampling = request.sampling;
  std::vector<std::string> traced_names;
  for (std::string& name : std::exchange(sampling.events, {}))
    (is_sampled_event(name) ? sampling.events : traced_names).push_back(std::move(name));
  const auto max_stack = static_cast<u32>(std::min<u64>(sampling.max_stack.value_or(0), ~u32{0}));
  const u64 ring_bytes = sampling.ring_bytes != 0 ? sampling.ring_bytes : kDefaultTraceRing;
  trace::TraceOptions traced{
      .max_stack = max_stack, .stack_budget = sampling.stack_budget, .ring_bytes = ring_bytes};
  RW_ASSIGN(traced.events, trace::find_events(traced_names, run.target));
  for (trace::TracedEvent& event : traced.events) event.with_stack = true;

  const bool traces = !traced.events.empty();
  const bool samples = !sampling.events.empty() || !traces;
  if (!samples && (sampling.frequency || sampling.period))
    return usage_error("-F and -c set the rate of sampled events, and these are all traced",
                       "Leave them out: every hit is recorded.");
  RW_ASSIGN(run.target.through_ptrace, goes_through_ptrace(sampling, run.target, traces || request.off_cpu));
  if (samples && sampling.call_graph == CallGraph::frame_pointers && needs_stack_copies(run.target)) {
    sampling.call_graph = CallGraph::automatic;
    if (run.warn)
      run.warn(
          "frame pointers cannot name this program's interpreted functions, so stacks are copied instead");
  }
  CpuCollector cpu(sampling, run.target.through_ptrace);
  trace::TraceCollector hits(std::move(traced), nullptr);
  WaitCollector waits({max_stack, sampling.stack_budget, ring_bytes, sampling.copy_share});
  std::vector<Collector*> collectors;
  if (samples) collectors.push_back(&cpu);
  if (traces) collectors.push_back(&hits);
  if (request.off_cpu) collectors.push_back(&waits);

  if (!request.rotation) return record_with_file(run, collectors, {}, request.path);
  RW_ASSIGN(const auto periods,
            RotatingSink::create(*request.rotation, run.target.duration, request.announce));
  return record_with_file(run, collectors, {periods.get()}, "");
}

}  // namespace

Result<RunResult> record_profile(const RunOptions& run, const ProfileRequest& request) {
  RW_ASSIGN(const std::unique_ptr<RaisedLimit> raised, raise_limit_for(request.sampling));
  Result<RunResult> result = collect_profile(run, request);
  // The kernel lets the limit be changed only now that the events are closed.
  if (const Result<> restored = raised ? raised->restore() : Result<>{}; !restored && run.warn)
    run.warn(restored.error().message + ". " + restored.error().remedy);
  return result;
}

Result<RunResult> record_hits(const RunOptions& run, const trace::TraceOptions& options,
                              const std::string& path, std::optional<HitFormat> printed_as) {
  std::unique_ptr<HitPrintSink> printer;
  std::vector<Sink*> sinks;
  if (printed_as) {
    RW_ASSIGN(printer, HitPrintSink::create(*printed_as));
    sinks.push_back(printer.get());
  }
  trace::TraceCollector hits(options, printer.get());
  RW_ASSIGN(RunResult result, record_with_file(run, std::array<Collector*, 1>{&hits}, sinks, path));
  result.hits = hits.hits();
  result.reader_has_gone = printer && printer->has_ended();
  return result;
}

Result<RunResult> record_calls(const RunOptions& run, const CallTraceOptions& options,
                               const std::string& path, bool prints) {
  CallCollector calls(options);
  CallListSink listing;
  return record_with_file(run, std::array<Collector*, 1>{&calls},
                          prints ? std::vector<Sink*>{&listing} : std::vector<Sink*>{}, path);
}

}  // namespace rootward
