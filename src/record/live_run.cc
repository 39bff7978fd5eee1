#include "record/live_run.h"

#include <algorithm>

#include "os/wall_clock.h"
#include "process/live_process.h"
#include "record/run_facts.h"
#include "resolve/early_plans.h"

namespace rootward {
namespace {

constexpr u64 kFlushInterval = 400'000'000;

SymbolOptions for_live_processes(SymbolOptions symbols) {
  symbols.search.live = true;
  return symbols;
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
  if (options.target.is_command() && options.walks_stacks) {
    environment.emplace(launch.command, options.wants_bpf && !bpf_obstacle(KernelSettings::read()));
    launch.environment = environment->variables();
    launch.variable_for_writable_folder = environment->variable_for_writable_folder();
    const auto tidy_up = [&environment] {
      environment->tidy_up();
      return 0;
    };
    RW_ASSIGN(run->tidier_, Guardian::start(tidy_up));
  }
  RW_ASSIGN(run->session_, Session::create(run->options_.target));
  if (environment)
    run->session_->side_band().on_mapping = [&environment](const MappingEvent& mapping) {
      environment->on_mapping(mapping);
    };
  run->period_wall_start_ = wall_time_at(monotonic_now());
  if (options.rotation || !options.path.empty()) {
    RW_ASSIGN(auto file,
              RecordingFile::create(options.rotation ? options.rotation->path_of(run->period_wall_start_)
                                                     : options.path));
    run->writer_ = std::make_unique<LiveWriter>(std::move(file), run->profile_.frames);
  }
  run->resolver_.control_capture_with(run->processes_);
  run->watch_for_gaps();
  run->session_->queue().report_to(*run);
  describe_run(options.target, run->profile_);
  run->profile_.properties["started"] = format_wall_time(run->period_wall_start_);
  add_labels(options.labels, run->profile_);
  return run;
}

void LiveRun::watch_for_gaps() {
  session_->side_band().on_gap = [this](u64 start, u64 end) {
    session_->queue().defer(start, [this, end] { resolver_.on_gap(end); });
  };
}

void LiveRun::add(const Sample& sample) {
  quality_.add(sample, profile_);
  if (writer_) encoder_.add(sample);
}

void LiveRun::on_unsampled(const UnsampledTime& time) {
  Sample entry = time.sample;
  entry.thread = profile_.threads.intern(time.thread.pid, time.thread.tid, time.thread.comm);
  entry.stack = profile_.stacks.intern(
      kEmptyStack, resolver_.add_frame({.lines = {{"[not sampled: " + std::string(time.reason) + "]"}}}));
  entry.end = StackEnd::not_sampled;
  has_unsampled_time_ = true;
  add(entry);
void LiveRun::publish() {
  if (writer_ && !published_ && (!has_results || has_results())) published_ = writer_->publish();
}

Result<int> LiveRun::run() {
  std::optional<EarlyPlans> early_plans;
  if (processes_.programs && options_.walks_stacks) {
    early_plans.emplace(processes_);
    early_plans->prepare_launch(options_.target.launch.command);
    auto& on_mapping = session_->side_band().on_mapping;
    on_mapping = [&early_plans, before = on_mapping](const MappingEvent& mapping) {
      early_plans->on_mapping(mapping);
      if (before) before(mapping);
    };
  }
  RW_TRY(session_->start());
  if (options_.on_start) options_.on_start(options_.target);
  publish();
  if (writer_ && !options_.names_at_once) {
    resolver_.defer_naming();
    writer_->name_in_background(for_live_processes(options_.symbols));
  }
  if (options_.rotation) {
    if (at_end_of_period) resolver_.keep_frames();
    lasting_notes_ = profile_.notes;
    period_start_ = session_->start_time();
    period_wall_start_ = wall_time_at(period_start_);
    period_end_ = period_start_ + options_.rotation->length;
    if (options_.target.duration != 0) planned_end_ = period_start_ + options_.target.duration;
  }
  std::thread walker([this] { walk(); });
  session_->run();
  const u64 end = monotonic_now();
  length_ = end - session_->start_time();
  walker.join();

  resolver_.finish();
  if (environment_ && !environment_->note().empty()) profile_.note(environment_->note());
  if (options_.rotation) end_period(std::max(end, period_start_), true);
  if (writer_)
    for (std::string& note : writer_->finish_naming()) profile_.note(std::move(note));
  if (!options_.rotation) flush(true);
  std::optional<Error> failure = writer_ ? writer_->failure() : std::nullopt;
  if (failure)
    session_->outlast_command([&] {
      if (options_.warn) options_.warn(failure->message + "; recording has stopped, and the command goes on");
    });
  const int status = session_->finish();
  if (failure) {
    failure->remedy += " What was written until then can be read.";
    return *failure;
  }
  if (published_) RW_TRY(*published_);
  return status;
}

void LiveRun::walk() {
  LiveRecords records;
  u64 next_flush = monotonic_now() + kFlushInterval;
  while (session_->queue().take(records)) {
    for (std::unique_ptr<LiveRecord>& record : records) {
      rotate_before(record->time);
      record->deliver(resolver_);
      record.reset();
    }
    if (after_batch) after_batch();
    rotate_before(session_->queue().taken_up_to());
    if (const u64 now = monotonic_now(); now >= next_flush || encoder_.pending_bytes() > 1 << 20) {
      flush(false);
      next_flush = now + kFlushInterval;
    }
  }
  if (after_last_record) after_last_record();
  flush(false);
}

void LiveRun::flush(bool is_last) {
  profile_.lost += resolver_.dropped() - std::exchange(dropped_, resolver_.dropped());
  explain_counters(profile_);
  if (!writer_) return;
  publish();
  writer_->write(resolver_.take_pending_frames(), encoder_.take(profile_, is_last));
  if (writer_->failure()) session_->stop();
}

void LiveRun::rotate_before(u64 time) {
  for (; time >= period_end_ && period_end_ < planned_end_; period_end_ += options_.rotation->length)
    end_period(period_end_, false);
}

void LiveRun::end_period(u64 time, bool is_last) {
  const std::vector<Sample*> open =
      at_end_of_period && !is_last ? at_end_of_period(time) : std::vector<Sample*>{};
  flush(false);

  LiveWriter::Ending ending{{.start = period_wall_start_, .duration = time - period_start_},
                            std::exchange(encoder_, {}),
                            &*options_.rotation};
  ending.period.quality = std::exchange(quality_, {});
  // The frames are the writer's.
  Profile& ended = ending.period.profile;
  std::swap(ended.stacks, profile_.stacks);
  std::swap(ended.threads, profile_.threads);
  std::swap(ended.counters, profile_.counters);
  std::swap(ended.lost, profile_.lost);
  ended.notes = std::exchange(profile_.notes, lasting_notes_);
  ended.events = profile_.events;
  ended.properties = profile_.properties;

  if (!is_last) {
    period_start_ = time;
    period_wall_start_ = wall_time_at(time);
    profile_.properties["started"] = format_wall_time(period_wall_start_);
    ending.next_path = options_.rotation->path_of(period_wall_start_);
    resolver_.start_over(time, ended, open);
  }
  writer_->end_period(std::move(ending));
}

}  // namespace rootward
