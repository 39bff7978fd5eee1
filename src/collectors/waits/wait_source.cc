#include "collectors/waits/wait_source.h"

#include <bpf/bpf.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cerrno>

#include "capture/target_filter.h"

namespace rootward {

std::string_view waits_bpf_object();

Result<std::unique_ptr<WaitSource>> WaitSource::create(const WaitOptions& options, const Session& session,
                                                       SharedMaps& maps, WaitListener& listener) {
  RW_ASSIGN(const TargetFilter filter, TargetFilter::create(session, true));
  const auto prepare = [&](BpfObject& object) -> Result<> {
    // A command has no threads yet, and a thread that sleeps is on no CPU.
    if (session.target().is_command() || !session.target().cpus.empty())
      object.load_only({"on_new_task", "on_wakeup", "on_switch"});
    RW_TRY(filter.prepare(object));
    return object.set_constants(".rodata.own",
                                rw_waits_config{options.copy_share < 100 ? options.copy_share : 0});
  };
  const KernelSettings kernel = KernelSettings::read();
  const CaptureOptions sizes{options.stack_budget, options.ring_bytes,
                             kernel.max_stack <= kernel.deepest_allocatable()};
  RW_ASSIGN(auto capture, BpfCapture::load(waits_bpf_object(), sizes, maps, prepare));
  RW_TRY(filter.fill(capture->object()));
  return std::unique_ptr<WaitSource>(new WaitSource(std::move(capture), options.stack_budget, listener));
}

// An end is attached before its start, so that no start is left without one.
Result<> WaitSource::start() {
  alarm_.reset(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!alarm_) return system_error("cannot make a timer", errno);
  const BpfObject& object = capture_->object();
  RW_ASSIGN(links_.emplace_back(), object.attach("on_new_task", "task_newtask"));
  RW_ASSIGN(links_.emplace_back(), object.attach("on_wakeup"));
  RW_ASSIGN(links_.emplace_back(), object.attach("on_switch"));
  return find_waiting_threads();
}

Result<> WaitSource::find_waiting_threads() {
  const int program = capture_->object().program("find_waiting");
  if (program < 0) return {};
  const UniqueFd link(bpf_link_create(program, 0, BPF_TRACE_ITER, nullptr));
  const UniqueFd tasks(link ? bpf_iter_create(link.get()) : -1);
  // The program writes nothing here, so one read visits every task.
  if (char nothing = 0; !tasks || ::read(tasks.get(), &nothing, 1) < 0)
    return system_error("cannot look for the threads that are waiting", errno);
  return {};
}

void WaitSource::set_alarm(u64 time) const {
  const itimerspec when{{},
                        {static_cast<time_t>(time / 1'000'000'000), static_cast<long>(time % 1'000'000'000)}};
  ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &when, nullptr);
}

std::vector<int> WaitSource::wakeup_descriptors() const {
  std::vector<int> descriptors = capture_->wakeup_descriptors();
  descriptors.push_back(alarm_.get());
  return descriptors;
}

void WaitSource::stop() {
  stop_time_ = monotonic_now();
  links_.clear();
}

void WaitSource::drain(RecordQueue& queue) {
  const auto on_start = [&](const rw_sample& header, std::unique_ptr<CopiedSample> sample) {
    if (sample->time > stop_time_ || !pairs_.admits(header.piece, PairedHits::start, queue)) return;
    if ((header.event & RW_FOUND) != 0) waiting_threads_.copy_stack(*sample);
    const std::size_t bytes = sample->bytes;
    queue.defer(
        header.piece.time,
        [this, header, held = std::move(sample)]() mutable { listener_.on_start(header, std::move(held)); },
        bytes);
  };
  const u64 started = monotonic_now();
  // Only a record that is released wakes the walking thread.
  if (u64 rings = 0; ::read(alarm_.get(), &rings, sizeof rings) > 0)
    queue.defer(queue.released_up_to(), [] {});
  pairs_.begin_round(queue);
  capture_->drain(on_start, [&](Bytes record) {
    const auto moment = load<rw_piece>(record.data());
    if (moment.time <= stop_time_ && pairs_.admits(moment, PairedHits::end, queue))
      queue.defer(moment.time, [this, moment] { listener_.on_moment(moment); });
  });
  pairs_.take_losses(*capture_, queue);
  if (stop_time_ != ~u64{0})
    queue.defer(stop_time_, [this] { listener_.on_stop(stop_time_); });
  else
    queue.defer(started, [this, started] { listener_.on_progress(started); });
}

}  // namespace rootward
