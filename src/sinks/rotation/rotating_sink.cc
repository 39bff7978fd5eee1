#include "sinks/rotation/rotating_sink.h"

#include <malloc.h>

#include "os/clock.h"
#include "os/wall_clock.h"

namespace rootward {
namespace {

// Each holds its tables until it has its names.
constexpr std::size_t kMostUnfinishedPeriods = 16;

}  // namespace

RotatingSink::RotatingSink(const RotationOptions& options, u64 duration, Announce announce)
    : length_(options.length), duration_(duration), files_(options), announce_(std::move(announce)) {}

Result<std::unique_ptr<RotatingSink>> RotatingSink::create(const RotationOptions& options, u64 duration,
                                                           Announce announce) {
  std::unique_ptr<RotatingSink> sink(new RotatingSink(options, duration, std::move(announce)));
  // Only to fail before the command runs. A file that is never published leaves nothing behind.
  RW_TRY(RecordingFile::create(sink->files_.unfinished_path(wall_time_at(monotonic_now()))));
  return sink;
}

void RotatingSink::start(const RunTables& run, u64 time) {
  run_ = &run;
  namer_ = std::make_shared<SharedNamer>(run.symbols);
  if (duration_ != 0) planned_end_ = time + duration_;
  begin_period(time);
}

void RotatingSink::begin_period(u64 time) {
  period_start_ = time;
  period_wall_start_ = wall_time_at(time);
  files_.claim(period_wall_start_);
  Result<std::unique_ptr<RecordingFile>> file =
      RecordingFile::create(files_.unfinished_path(period_wall_start_));
  if (!file) {
    failure_ = file.error();
    return;
  }
  recording_ = std::make_unique<LiveRecording>(std::move(*file), *run_, time, namer_);
  recording_->pause(true);
}

void RotatingSink::end_period(u64 time) {
  if (!recording_) return;
  recording_->close();
  auto before = finishing_.empty() ? std::shared_future<Result<>>() : finishing_.back();
  auto finish = [this, before, start = period_wall_start_, duration = time - period_start_,
                 held = std::move(recording_)]() mutable -> Result<> {
    if (before.valid()) std::exchange(before, {}).wait();
    std::unique_ptr<LiveRecording> recording = std::move(held);
    std::vector<std::string> notes;
    RW_TRY(recording->finish(notes));
    {
      const std::lock_guard lock(namer_->mutex);
      namer_->namer.symbolizer().start_over();
    }
    RW_ASSIGN(const std::string path, files_.finish(start, duration, recording->profile()));
    announce_(path, recording->profile(), recording->quality());
    recording.reset();
    // Periods differ in size, and the allocator would keep the largest.
    ::malloc_trim(0);
    return {};
  };
  finishing_.push_back(std::async(std::launch::async, std::move(finish)).share());
}

void RotatingSink::collect_finished(std::size_t most_left) {
  for (; !finishing_.empty(); finishing_.pop_front()) {
    const std::shared_future<Result<>>& oldest = finishing_.front();
    if (finishing_.size() <= most_left &&
        oldest.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      return;
    if (const Result<>& result = oldest.get(); !result && !failure_) failure_ = result.error();
  }
}

void RotatingSink::add(const Sample& sample) {
  if (recording_) recording_->add(sample);
}

void RotatingSink::note(const std::string& text) {
  if (recording_) recording_->note(text);
}

void RotatingSink::pause(bool /*has_results*/) {
  if (recording_) recording_->pause(true);
  collect_finished(kMostUnfinishedPeriods);
}

void RotatingSink::forget_ids(std::span<const FrameId> freed) {
  if (recording_) recording_->forget_ids(freed);
}

u64 RotatingSink::next_cut() const {
  return period_start_ + length_ < planned_end_ && !has_ended() ? period_start_ + length_ : kNever;
}

void RotatingSink::cut(u64 time) {
  end_period(time);
  collect_finished(kMostUnfinishedPeriods);
  if (!failure_) begin_period(time);
}

Result<> RotatingSink::finish(u64 time, std::vector<std::string>& /*notes*/) {
  end_period(std::max(time, period_start_));
  collect_finished(0);
  return failure_ ? *failure_ : Result<>{};
}

}  // namespace rootward
