#include "record/recorder.h"

#include <algorithm>
#include <thread>

#include "os/guardian.h"
#include "record/sample_router.h"
#include "resolve/early_plans.h"
#include "runtimes/launch_environment.h"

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

bool any_takes(std::span<Collector* const> collectors, Collector::Stacks stacks) {
  return std::any_of(collectors.begin(), collectors.end(),
                     [stacks](const Collector* each) { return each->stacks() == stacks; });
}

}  // namespace

Result<RunSummary> record(const RunOptions& options, std::span<Collector* const> collectors,
                          std::span<Sink* const> sinks) {
  Target target = options.target;
  const bool uses_dumps = any_takes(collectors, Collector::Stacks::from_the_kernel);
  const bool uses_bpf = any_takes(collectors, Collector::Stacks::copied_by_bpf);
  std::optional<LaunchEnvironment> environment;
  std::unique_ptr<Guardian> cleanup;  // Removes what the command's runtimes leave, even if we are killed.
  if (target.is_command() && (uses_dumps || uses_bpf)) {
    environment.emplace(target.launch.command, !uses_dumps);
    target.launch.environment = environment->variables();
    RW_ASSIGN(cleanup, Guardian::start([&environment] {
                environment->tidy_up();
                return 0;
              }));
  }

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
  if (uses_bpf && maps.are_loaded()) {
    early_plans.emplace(maps);
    early_plans->prepare_launch(target.launch.command);
  }
  session->queue().report_to(router);
  session->side_band().on_mapping = [&,
                                     before = session->side_band().on_mapping](const MappingEvent& mapping) {
    if (early_plans) early_plans->on_mapping(mapping);
    if (environment) environment->on_mapping(mapping);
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

  if (environment && !environment->note().empty()) router.profile().note(environment->note());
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
