#include "collectors/trace/tracer.h"

#include <bpf/bpf.h>
#include <fmt/core.h>

#include <algorithm>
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

Tracer::Tracer(const TraceOptions& options, const Session& session, HitAssembler& assembler,
               std::unique_ptr<BpfCapture> capture)
    : options_(options),
      session_(session),
      assembler_(assembler),
      capture_(std::move(capture)),
      uprobes_(capture_->object().probe_program("on_uprobe")) {}

Result<> Tracer::start() {
  if (options_.has(Origin::uprobe)) RW_TRY(attach_uprobes());
  for (const std::string& name : options_.tracepoint_programs(session_.target())) {
    RW_ASSIGN(links_.emplace_back(), capture_->object().attach(name));
  }
  for (std::size_t index = 0; index < options_.events.size(); ++index) {
    const TracedEvent& event = options_.events[index];
    if (event.origin != Origin::tracepoint && event.origin != Origin::kprobe) continue;
    const Result<> attached = attach_in_kernel(event, site_of(options_, index));
    if (attached) continue;
    refused_.push_back(event.name);
    if (!event.is_from_glob || refused_.size() == options_.events.size()) return attached.error();
  }
  return {};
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
  // The kprobe that is set last runs first, so the entry's sees the return address before it is replaced.
  std::vector<rw_origin> cookies = cookies_of(event, site);
  std::reverse(cookies.begin(), cookies.end());
  for (const rw_origin cookie : cookies) {
    perf_event_attr attribute = base_attribute(PERF_TYPE_TRACEPOINT, event.number);
    if (is_kprobe) {
      RW_ASSIGN(attribute, kprobe_attribute(event, cookie.phase == RW_EXIT));
    }
    UniqueFd carrier = try_perf_event(attribute, {.pid = 0});
    // A glob's failures are only counted, and explaining one reads all of the kernel's symbols.
    if (!carrier && is_kprobe && !event.is_from_glob) return explain_kprobe_failure(event, errno);
    const ProbeProgram program = capture_->object().probe_program(is_kprobe ? "on_kprobe" : "on_tracepoint");
    if (!carrier || !links_.emplace_back(program.attach(std::move(carrier), std::bit_cast<u64>(cookie))))
      return system_error("cannot trace " + event.name, errno,
                          errno == EACCES || errno == EPERM ? "Run under sudo." : "Choose another event.");
  }
  return {};
}

void Tracer::stop() {
  stop_time_ = monotonic_now();
  links_.clear();
  uprobes_.remove_all();
}

void Tracer::drain(RecordQueue& queue) {
  pairs_.begin_round(queue);
  capture_->drain([&](const rw_sample& header, std::unique_ptr<CopiedSample> sample) {
    const Report report{std::bit_cast<rw_origin>(header.event), header.piece.global_tid, header.value};
    const u32 phase = report.origin.phase;
    const PairedHits::Part part = phase == RW_ENTRY || phase == RW_LAUNCH ? PairedHits::start
                                  : phase == RW_EXEC || phase == RW_EXIT  ? PairedHits::end
                                                                          : PairedHits::whole;
    if (sample->time > stop_time_ || !pairs_.admits(header.piece, part, queue)) return;
    const std::size_t bytes = sample->bytes;
    queue.defer(
        header.piece.time, [this, report, held = std::move(sample)] { assembler_.on_report(report, *held); },
        bytes);
  });
  pairs_.take_losses(*capture_, queue);
  if (stop_time_ != ~u64{0}) queue.defer(stop_time_, [this] { assembler_.finish(stop_time_); });
}

void Tracer::report(ErrorCounts& counts) const {
  const auto counter = [&](u32 key) {
    u64 count = 0;
    bpf_map_lookup_elem(capture_->object().map("rw_counters"), &key, &count);
    return count;
  };
  PairedHits::report(*capture_, counts);
  counts.add("32_bit_calls", counter(RW_32_BIT_CALLS), "System calls of 32-bit code are not traced.");
  counts.add("late_children", counter(RW_LATE_CHILDREN),
             "Children of a program with job control got their uprobes while they ran, so early hits may be "
             "missing. "
             "Trace the child itself.");
  counts.add("unprobed_children", uprobes_.failures(), "Some children got no uprobes. Raise 'ulimit -n'.");
  if (std::string note = uprobes_.note(); !note.empty()) counts.notes.push_back(std::move(note));
  if (!refused_.empty())
    counts.notes.push_back(fmt::format("The kernel refused {} of the matching events, such as {}.",
                                       with_commas(refused_.size()), refused_.front()));
}

}  // namespace rootward::trace
