#include "collectors/calls/call_source.h"

#include <bpf/libbpf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "collectors/calls/calls_wire.h"
#include "os/clock.h"
#include "process/live_process.h"

namespace rootward {

std::string_view calls_bpf_object();

namespace {

constexpr u64 kPatienceForAMatch = 1'000'000'000;
constexpr u64 kTimeToSuspend = 1'000'000'000;

template <class Content, void (HitSink::*kDeliver)(const Content&)>
struct HitSinkRecord final : LiveRecord {
  HitSinkRecord(HitSink& to, Content what, u64 when) : sink(to), content(std::move(what)) {
    time = when;
    bytes = sizeof *this;
  }

  void deliver(EventSink& /*resolver*/) override { (sink.*kDeliver)(content); }

  HitSink& sink;
  Content content;
};

std::string quoted_globs(const std::vector<std::string>& globs) {
  std::string list;
  for (const std::string& glob : globs) list += (list.empty() ? "'" : " or '") + glob + "'";
  return list;
}

constexpr const char* kNoMatchRemedy =
    "A glob must match a whole name, without parameters, such as 'ns::parse*'. A function that was inlined "
    "everywhere, or whose symbol was stripped, cannot be traced; nm -C lists the others.";

}  // namespace

Result<std::unique_ptr<CallSource>> CallSource::create(const CallTraceOptions& options, Session& session,
                                                       HitSink& sink) {
  const auto prepare = [](BpfObject& object) {
    prepare_for_uprobes(bpf_object__find_program_by_name(object.get(), "rw_on_probe"));
    return object.set_constants(".rodata.own", rw_calls_config{static_cast<u64>(getpid())});
  };
  SharedMaps no_settings;
  RW_ASSIGN(
      auto capture,
      BpfCapture::load(calls_bpf_object(),
                       {.stack_budget = 0, .ring_bytes = options.ring_bytes, .only_at_user_boundaries = true},
                       no_settings, prepare));
  return std::unique_ptr<CallSource>(new CallSource(options, session, sink, std::move(capture)));
}

CallSource::CallSource(const CallTraceOptions& options, Session& session, HitSink& sink,
                       std::unique_ptr<BpfCapture> capture)
    : options_(options),
      session_(session),
      sink_(sink),
      capture_(std::move(capture)),
      probes_(capture_->object().probe_program("rw_on_probe"), options.globs, session.target().is_command(),
              options.warn) {
  SideBand& side_band = session.side_band();
  side_band.on_task = [this](const TaskEvent& task) { on_task(task); };
  side_band.on_mapping = [this, before = side_band.on_mapping](const MappingEvent& mapping) {
    if (before) before(mapping);
    on_mapping(mapping);
  };
}

CallSource::~CallSource() {
  if (guardian_) guardian_->dismiss();
}

Result<> CallSource::pause_at_new_code() {
  // Should we be killed, the ring still tells who is waiting for us.
  const auto continue_paused = [this] {
    for (int round = 0; round < 20; ++round, usleep(50'000))
      capture_->drain({}, [](Bytes bytes) {
        const auto record = load<rw_call_record>(bytes.data());
        if (record.type == RW_CALL_PAUSE) kill(static_cast<i32>(record.pid), SIGCONT);
      });
    return 0;
  };
  RW_ASSIGN(guardian_, Guardian::start(continue_paused));
  perf_event_attr faults = base_attribute(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
  faults.sample_period = 1;
  faults.exclude_kernel = 1;
  const EventScope place{
      .pid = session_.child_pid(), .inherit = session_.target().follows_children, .starts_at_exec = true};
  RW_ASSIGN(page_faults_, open_perf_event(faults, place, ""));
  if (ioctl(page_faults_.get(), PERF_EVENT_IOC_SET_BPF, capture_->object().program("rw_on_page_fault")) != 0)
    return system_error("cannot watch the command for new code", errno);
  return {};
}

Result<> CallSource::start() {
  has_started_ = true;
  return session_.target().is_command() ? pause_at_new_code() : check_probed();
}

void CallSource::stop() {
  has_stopped_ = true;
  page_faults_.reset();
  probes_.remove_all();
}

void CallSource::on_mapping(const MappingEvent& mapping) {
  const Target& target = session_.target();
  if (has_stopped_ || target.is_command() || mapping.pid == getpid()) return;
  if (!has_started_) attached_.insert(mapping.pid);
  if (!target.all_cpus && !attached_.contains(mapping.pid)) return;
  if (probes_.add_file(target.all_cpus ? -1 : mapping.pid, mapping) && has_started_) was_late_ = true;
}

void CallSource::on_task(const TaskEvent& task) {
  // Just after the resolver has seen it.
  session_.queue().add(
      std::make_unique<HitSinkRecord<TaskEvent, &HitSink::on_task>>(sink_, task, task.time + 1));
  if (has_stopped_ || task.pid != task.tid) return;
  if (task.kind == TaskEvent::exit && threads_of(task.pid).size() <= 1) probes_.remove_process(task.pid);
  if (task.kind != TaskEvent::fork || session_.target().pids.empty() || !session_.target().follows_children)
    return;
  attached_.insert(task.pid);
  if (probes_.add_process(task.pid)) was_late_ = true;
}

void CallSource::on_pause(i32 pid) {
  if (!has_stopped_) probes_.add_process(pid);
  const u64 now = monotonic_now();
  const auto parent =
      static_cast<i32>(parse_unsigned(process_status(std::to_string(pid), "PPid")).value_or(0));
  if (probes_.has_process(parent)) parents_[parent] = now + kTimeToSuspend;
  last_pause_ = now;
  kill(pid, SIGCONT);
}

// su, runuser and unshare stop themselves when they see their child stop.
std::vector<i32> CallSource::suspended_parents() {
  const u64 now = monotonic_now();
  std::vector<i32> suspended;
  for (const auto& [parent, until] : parents_)
    if (process_status(std::to_string(parent), "State").starts_with('T')) suspended.push_back(parent);
  std::erase_if(parents_, [now](const auto& parent) { return parent.second < now; });
  return suspended;
}

void CallSource::drain(RecordQueue& queue) {
  if (!queue.has_room() && !has_stopped_) return;
  const std::vector<i32>& tids = session_.target().tids;
  const bool wants_all = tids.empty() || !session_.target().pids.empty();
  // Looked for first: one that our own probe has stopped is among the records that follow.
  const std::vector<i32> suspended = suspended_parents();
  capture_->drain({}, [&](Bytes bytes) {
    const auto record = load<rw_call_record>(bytes.data());
    const auto pid = static_cast<i32>(record.pid);
    const auto tid = static_cast<i32>(record.tid);
    if (record.type == RW_CALL_PAUSE) return on_pause(pid);
    if (!wants_all && std::find(tids.begin(), tids.end(), tid) == tids.end()) return;
    const LiveHit hit{&probes_.probe(record.probe),
                      {record.time, record.address, record.stack_pointer, record.value},
                      pid,
                      tid,
                      record.cpu,
                      record.losses};
    queue.add(std::make_unique<HitSinkRecord<LiveHit, &HitSink::on_hit>>(sink_, hit, record.time));
  });
  for (const i32 parent : suspended) kill(parent, SIGCONT);
  if (last_pause_ && !has_warned_ && !probes_.has_probed() &&
      monotonic_now() > *last_pause_ + kPatienceForAMatch) {
    options_.warn("no function matches " + quoted_globs(options_.globs) + " so far");
    has_warned_ = true;
  }
}

void CallSource::report(ErrorCounts& counts) const {
  if (const u64 lost = capture_->lost(); lost > 0) {
    counts.counters["lost_probe_hits"] += lost;
    counts.lost += (lost + 1) / 2;
  }
  if (!has_stopped_) return;
  counts.notes.insert(counts.notes.end(), probes_.notes().begin(), probes_.notes().end());
  if (const auto unmatched = probes_.unmatched(); !unmatched.empty())
    counts.notes.push_back("No function matches " + quoted_globs(unmatched) + ".");
  if (was_late_)
    counts.notes.emplace_back(
        "A process or library that came after the start got its probes a moment later, so its first calls "
        "may be missing. A launched command misses none.");
}

Result<> CallSource::check_probed() const {
  if (probes_.has_probed()) return {};
  if (probes_.unmatched().size() == options_.globs.size())
    return Error{"no function matches " + quoted_globs(options_.globs), kNoMatchRemedy};
  std::string reasons;
  for (const std::string& note : probes_.notes()) reasons += (reasons.empty() ? "" : "\n") + note;
  return Error{"none of the functions that match can be traced", reasons};
}

}  // namespace rootward
