#include "pipeline/live_run.h"

#include <algorithm>
#include <ctime>

#include "capture/live_process.h"

namespace rootward {
namespace {

constexpr u64 kFlushInterval = 500'000'000;

SymbolOptions for_live_processes(SymbolOptions symbols) {
  symbols.search.live = true;
  return symbols;
}

// Plain samples lose nothing by waiting, until a JIT appears, whose code may be gone by the time we look.
void drain_at_leisure_without_jits(Session& session, const Profile& profile) {
  const auto capture = profile.properties.find("capture");
  const auto is_sampled = [](const Event& event) { return event.kind == EventKind::sampled; };
  if (capture == profile.properties.end() || capture->second != "bpf" ||
      !std::all_of(profile.events.begin(), profile.events.end(), is_sampled))
    return;
  session.set_leisurely(true);
  auto& on_mapping = session.side_band().on_mapping;
  on_mapping = [&session, others = on_mapping](const MappingEvent& mapping) {
    if (is_anonymous(mapping.file.path)) session.set_leisurely(false);
    if (others) others(mapping);
  };
}

void describe_run(const Target& target, Profile& profile) {
  const KernelSettings kernel = KernelSettings::read();
  profile.properties["host"] = kernel.host;
  profile.properties["kernel"] = kernel.release;
  profile.properties["arch"] = kernel.machine;
  for (const std::string& word : target.launch.command) {
    std::string& command = profile.properties["command"];
    command += command.empty() ? word : " " + word;
  }
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  char started[32];
  std::strftime(started, sizeof started, "%FT%TZ", ::gmtime_r(&now, &utc));
  profile.properties["started"] = started;
}

}  // namespace

LiveRun::LiveRun(const LiveOptions& options)
    : options_(options), resolver_(for_live_processes(options.symbols), profile_, *this) {}

LiveRun::~LiveRun() = default;

Result<std::unique_ptr<LiveRun>> LiveRun::create(const LiveOptions& options) {
  std::unique_ptr<LiveRun> run(new LiveRun(options));
  Launch& launch = run->options_.target.launch;
  launch.stdout_to_stderr |= options.path == "-";
  std::optional<LaunchEnvironment>& environment = run->environment_;
  if (options.target.is_command()) {
    environment.emplace(launch.command, options.wants_bpf && !bpf_obstacle(KernelSettings::read()));
    launch.environment = environment->variables();
  }
  RW_ASSIGN(run->session_, Session::create(run->options_.target));
  if (environment)
    run->session_->side_band().on_mapping = [&environment](const MappingEvent& mapping) {
      environment->on_mapping(mapping);
    };
  if (!options.path.empty()) {
    RW_ASSIGN(run->writer_, LiveWriter::create(options.path));
  }
  run->resolver_.control_capture_with(run->processes_);
  describe_run(options.target, run->profile_);
  return run;
}

void LiveRun::add(const Sample& sample) {
  quality_.add(sample, profile_.stacks);
  if (writer_) encoder_.add(sample);
}

Result<int> LiveRun::run() {
  if (!options_.names_at_once) drain_at_leisure_without_jits(*session_, profile_);
  RW_TRY(session_->start());
  const Result<> published = writer_ ? writer_->publish() : Result<>{};
  if (writer_ && !options_.names_at_once) {
    resolver_.defer_naming();
    writer_->name_in_background(for_live_processes(options_.symbols), profile_.frames);
  }
  std::thread walker([this] { walk(); });
  session_->run();
  walker.join();

  resolver_.finish();
  if (writer_)
    for (std::string& note : writer_->finish_naming()) profile_.note(std::move(note));
  flush(true);
  const int status = session_->finish();
  if (std::optional<Error> failure = writer_ ? writer_->failure() : std::nullopt) {
    failure->remedy += " What was written until then can be read.";
    return *failure;
  }
  if (!published) return published.error();
  return status;
}

void LiveRun::walk() {
  LiveRecords records;
  u64 next_flush = monotonic_now() + kFlushInterval;
  while (session_->queue().take(records)) {
    for (std::unique_ptr<LiveRecord>& record : records) {
      record->deliver(resolver_);
      record.reset();
    }
    if (after_batch) after_batch();
    if (const u64 now = monotonic_now(); now >= next_flush || encoder_.pending_bytes() > 1 << 20) {
      flush(false);
      next_flush = now + kFlushInterval;
    }
  }
  if (after_last_record) after_last_record();
  flush(false);
}

void LiveRun::flush(bool is_last) {
  take_mishaps();
  if (!writer_) return;
  writer_->write(profile_.frames, resolver_.take_pending_frames(), encoder_.take(profile_, is_last));
  if (writer_->failure()) session_->stop();
}

void LiveRun::take_mishaps() {
  Mishaps mishaps = session_->mishaps();
  profile_.lost = mishaps.lost;
  for (const auto& [name, count] : mishaps.counters) profile_.counters[name] = count;
  for (std::string& note : mishaps.notes) profile_.note(std::move(note));
  if (mishaps.lost > 0)
    profile_.note(
        "Samples were lost because they came faster than they could be read. Record at a lower rate, or "
        "fewer events.");
  if (mishaps.counters.contains("throttled"))
    profile_.note(
        "The kernel throttled sampling, so some time is missing. Sample less often than "
        "kernel.perf_event_max_sample_rate, or raise that.");
}

}  // namespace rootward
