#include "record/recorder.h"

#include <algorithm>
#include <thread>

#include "record/sample_router.h"
#include "resolve/early_plans.h"

namespace rootward {
namespace {

void describe_run(const Target& target, Profile& profile) {
  const KernelSettings kernel = KernelSettings::read();
  profile.properties["host"] = kernel.host;
  profile.properties["kernel"] = kernel.release;
  profile.properties["arch"] = kernel.machine;
  for (const std::string& word : target.launch.command) {
    std::string& command = profile.properties["command"];
    command += command.empty() ? word : " " + word;
  }
}

bool any_uses_bpf(std::span<Collector* const> collectors) {
  return std::ranges::any_of(
      collectors, [](const Collector* each) { return each->stacks() == Collector::Stacks::copied_by_bpf; });
}

}  // namespace

Result<RunSummary> record(const RunOptions& options, std::span<Collector* const> collectors,
                          std::span<Sink* const> sinks) {
  const Target& target = options.target;
  SharedMaps maps;
  SampleRouter router(options, collectors, sinks);
  Resolver& resolver = router.resolver();
  resolver.control_capture_with(maps);
  RW_ASSIGN(const std::unique_ptr<Session> session, Session::create(target));
  describe_run(target, router.profile());
  add_labels(options.labels, router.profile());
  CollectorContext context{*session, maps, resolver, router.profile(), router};
  for (Collector* collector : collectors) RW_TRY(collector->attach(context));

  std::optional<EarlyPlans> early_plans;
  if (any_uses_bpf(collectors) && maps.are_loaded()) {
    early_plans.emplace(maps);
    early_plans->prepare_launch(target.launch.command);
  }
  session->queue().report_to(router);
  session->side_band().on_mapping = [&,
                                     before = session->side_band().on_mapping](const MappingEvent& mapping) {
    if (early_plans) early_plans->on_mapping(mapping);
    if (before) before(mapping);
  };
  session->side_band().on_gap = [&](u64 start, u64 end) {
    session->queue().defer(start, [&resolver, end] { resolver.on_gap(end); });
  };

  RW_TRY(session->start());
  if (options.on_start) options.on_start(target);
  router.start(session->start_time());
  std::thread walker([&] { router.walk(*session); });
  session->run();
  const u64 end = monotonic_now();
  walker.join();

  Result<RunSummary> summary = router.finish(session->start_time(), end);
  if (const std::optional<Error>& failure = router.fatal_failure())
    session->outlast_command([&] {
      if (options.warn) options.warn(failure->message + "; recording has stopped, and the command goes on");
    });
  else if (std::ranges::all_of(sinks, &Sink::has_ended))
    session->outlast_command([&] {
      if (options.warn) options.warn("the output was closed; tracing has stopped, and the command goes on");
    });
  const int status = session->finish();
  if (summary) summary->exit_status = status;
  return summary;
}

}  // namespace rootward
