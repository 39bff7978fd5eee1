#include "collectors/trace/tracer.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <unistd.h>

#include <bit>
#include <cerrno>

#include "base/text.h"
#include "collectors/trace/kprobes.h"
#include "os/clock.h"
#include "os/perf_event.h"

namespace rootward::trace {
namespace {

std::vector<rw_origin> cookies_of(const TracedEvent& event, u32 site) {
  rw_origin cookie{};
  cookie.site = site;
  if (!event.is_call()) return {cookie};
  std::vector<rw_origin> pair(2, cookie);
  pair[0].phase = RW_ENTRY;
  pair[1].phase = RW_EXIT;
  return pair;
}

}  // namespace

Result<std::unique_ptr<Tracer>> Tracer::create(const TraceOptions& options, const Session& session,
                                               ProcessSettingsMap& processes, Receiver& receiver) {
  RW_ASSIGN(std::unique_ptr<BpfCapture> capture, load_tracer_program(options, session, processes));
  return std::unique_ptr<Tracer>(new Tracer(options, session, receiver, std::move(capture)));
}

Tracer::Tracer(const TraceOptions& options, const Session& session, Receiver& receiver,
               std::unique_ptr<BpfCapture> capture)
    : options_(options),
      session_(session),
      receiver_(receiver),
      capture_(std::move(capture)),
      uprobes_(capture_->object().program("on_uprobe")),
      waiting_threads_(options.stack_budget) {}

Tracer::~Tracer() = default;

Result<> Tracer::start() {
  if (options_.has(Origin::uprobe)) RW_TRY(attach_uprobes());
  for (const std::string& name : options_.tracepoint_programs(session_.target()))
    if (!links_.emplace_back(bpf_raw_tracepoint_open(nullptr, capture_->object().program(name.c_str()))))
      return system_error("cannot attach the BPF program " + name, errno,
                          "The kernel needs CONFIG_BPF_EVENTS.");
  for (std::size_t index = 0; index < options_.events.size(); ++index) {
    const TracedEvent& event = options_.events[index];
    if (event.origin != Origin::tracepoint && event.origin != Origin::kprobe) continue;
    const Result<> attached = attach_in_kernel(event, site_of(options_, index));
    if (attached) continue;
    refused_.push_back(event.name);
    if (!event.is_from_glob || refused_.size() == options_.events.size()) return attached.error();
  }
  return find_waiting_threads();
}

Result<> Tracer::attach_uprobes() {
  for (std::size_t index = 0; index < options_.events.size(); ++index)
    if (const TracedEvent& event = options_.events[index]; event.origin == Origin::uprobe)
      for (const rw_origin cookie : cookies_of(event, site_of(options_, index)))
        uprobes_.add_site(event, cookie);
  for (const i32 pid : target_processes(session_)) RW_TRY(uprobes_.attach(pid));
  if (capture_->object().program("on_birth") < 0) return {};
  return uprobes_.follow_children(capture_->object().map("rw_births"));
}

// The event only carries the program, which runs for every task whoever the event is for.
Result<> Tracer::attach_in_kernel(const TracedEvent& event, u32 site) {
  const bool is_kprobe = event.origin == Origin::kprobe;
  for (const rw_origin cookie : cookies_of(event, site)) {
    perf_event_attr attribute = base_attribute(PERF_TYPE_TRACEPOINT, event.number);
    if (is_kprobe) {
      RW_ASSIGN(attribute, kprobe_attribute(event, cookie.phase == RW_EXIT));
    }
    const UniqueFd carrier = try_perf_event(attribute, {.pid = 0});
    // A glob's failures are only counted, and explaining one reads all of the kernel's symbols.
    if (!carrier && is_kprobe && !event.is_from_glob) return explain_kprobe_failure(event, errno);
    bpf_link_create_opts link{};
    link.sz = sizeof link;
    link.perf_event.bpf_cookie = std::bit_cast<u64>(cookie);
    const int program = capture_->object().program(is_kprobe ? "on_kprobe" : "on_tracepoint");
    if (!carrier || !links_.emplace_back(bpf_link_create(program, carrier.get(), BPF_PERF_EVENT, &link)))
      return system_error("cannot trace " + event.name, errno,
                          errno == EACCES || errno == EPERM ? "Run under sudo." : "Choose another event.");
  }
  return {};
}

Result<> Tracer::find_waiting_threads() {
  const int program = capture_->object().program("find_waiting");
  if (program < 0) return {};
  const UniqueFd link(bpf_link_create(program, 0, BPF_TRACE_ITER, nullptr));
  const UniqueFd tasks(link ? bpf_iter_create(link.get()) : -1);
  // The program writes nothing here, so one read visits every task.
  if (char nothing = 0; !tasks || ::read(tasks.get(), &nothing, 1) < 0)
    return system_error("cannot look for the threads that are waiting", errno);
  return {};
}

void Tracer::stop() {
  stop_time_ = monotonic_now();
  links_.clear();
  uprobes_.remove_all();
}

void Tracer::add_lost(u64 time, u64 hits, RecordQueue& queue) {
  queue.add_lost(time, hits);
  if (time < next_advice_) return;
  next_advice_ = time + 100'000'000;
  queue.add_note(time,
                 "Traced events came faster than they could be read. Trace fewer, write to a file, or raise "
                 "--buffer.");
}

// An end is dropped only with its start.
bool Tracer::admits(const rw_piece& piece, bool is_wait, bool is_start, RecordQueue& queue) {
  const u64 key = pair_key(piece.global_tid, is_wait ? 1 : 0);
  if (!is_start) return unadmitted_.empty() || !unadmitted_.contains(key);
  if (queue.has_room()) {
    if (!unadmitted_.empty()) unadmitted_.erase(key);
    return true;
  }
  unadmitted_.insert(key);
  add_lost(piece.time, 1, queue);
  return false;
}

void Tracer::drain(RecordQueue& queue) {
  const auto on_sample = [&](const rw_sample& header, std::unique_ptr<CopiedSample> sample) {
    Report report{std::bit_cast<rw_origin>(header.event), header.piece.global_tid, header.value};
    if ((header.flags & RW_NOT_COPIED) != 0 && sample->capture) report.uncopied_stack_end = header.stack_end;
    const u32 phase = report.origin.phase;
    if (sample->time > stop_time_) return;
    if (phase == RW_HIT || phase == RW_WHOLE_CALL) {
      if (!queue.has_room()) return add_lost(sample->time, 1, queue);
    } else if (!admits(header.piece, phase >= RW_SLEEP, phase != RW_EXEC && phase != RW_EXIT, queue)) {
      return;
    }
    if (report.origin.is_found != 0) waiting_threads_.copy_stack(*sample);
    const u64 time = sample->time;
    const std::size_t bytes = sample->bytes;
    queue.defer(
        time,
        [this, report, held = std::move(sample)]() mutable { receiver_.on_report(report, std::move(held)); },
        bytes);
  };
  const u64 started = monotonic_now();
  capture_->drain(on_sample, [&](Bytes record) {
    const auto moment = load<rw_piece>(record.data());
    if (moment.time <= stop_time_ && admits(moment, true, false, queue))
      queue.defer(moment.time, [this, moment] { receiver_.on_moment(moment); });
  });
  capture_->take_losses([&](u64 time, u64 hits) { add_lost(time, hits, queue); });
  if (stop_time_ != ~u64{0})
    queue.defer(stop_time_, [this] { receiver_.on_stop(stop_time_); });
  else if (options_.off_cpu)
    queue.defer(started, [this, started] { receiver_.on_progress(started); });
}

// The kernel runs no tracing program inside another on the same CPU.
u64 Tracer::skipped_by_kernel() const {
  u64 skipped = 0;
  bpf_object* object = capture_->object().get();
  for (bpf_program* program = nullptr; (program = bpf_object__next_program(object, program)) != nullptr;) {
    bpf_prog_info info{};
    u32 size = sizeof info;
    if (bpf_program__autoload(program) && bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
      skipped += info.recursion_misses;
  }
  return skipped;
}

void Tracer::report(Mishaps& mishaps) const {
  const auto counter = [&](u32 key) {
    u64 count = 0;
    bpf_map_lookup_elem(capture_->object().map("rw_counters"), &key, &count);
    return count;
  };
  const auto add = [&](const char* name, u64 count, const char* note) {
    if (count == 0) return;
    mishaps.counters[name] += count;
    mishaps.notes.emplace_back(note);
  };
  add("lost_ends", counter(RW_LOST_ENDS), "The ends of some calls or waits were lost. Raise --buffer.");
  add("32_bit_calls", counter(RW_32_BIT_CALLS), "System calls of 32-bit code are not traced.");
  add("late_children", counter(RW_LATE_CHILDREN),
      "Children of a program with job control got their uprobes while they ran, so early hits may be "
      "missing. "
      "Trace the child itself.");
  add("unprobed_children", uprobes_.failures(), "Some children got no uprobes. Raise 'ulimit -n'.");
  add("nested_hits", skipped_by_kernel(),
      "The kernel skipped hits that came while another BPF program ran on their CPU. They may be any "
      "process's.");
  if (std::string note = uprobes_.note(); !note.empty()) mishaps.notes.push_back(std::move(note));
  if (!refused_.empty())
    mishaps.notes.push_back(fmt::format("The kernel refused {} of the matching events, such as {}.",
                                        with_commas(refused_.size()), refused_.front()));
}

}  // namespace rootward::trace
