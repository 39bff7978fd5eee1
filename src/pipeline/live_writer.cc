#include "pipeline/live_writer.h"

#include <malloc.h>

namespace rootward {
namespace {

// Minutes of batches. Past that the disk has stalled, and walking waits so that samples are dropped
// and counted.
constexpr std::size_t kMostWaitingJobs = 512;

}  // namespace

void LiveWriter::name_in_background(const SymbolOptions& symbols) {
  namer_.emplace(symbols);
  thread_ = std::thread([this] { work(); });
}

void LiveWriter::write(std::vector<PendingFrame> pending, recording::Batch batch) {
  if (!thread_.joinable()) return append(batch);
  submit(std::packaged_task<void()>([this, pending = std::move(pending), batch = std::move(batch)] {
    namer_->name(pending, frames_);
    append(batch);
  }));
}

void LiveWriter::end_period(Ending ending, const Rotation& rotation) {
  submit(std::packaged_task<void()>(
      [this, &rotation, ending = std::move(ending)]() mutable { close_file(ending, rotation); }));
}

void LiveWriter::submit(std::packaged_task<void()> job) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return jobs_.size() < kMostWaitingJobs; });
  jobs_.push_back(std::move(job));
  changed_.notify_all();
}

void LiveWriter::work() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !jobs_.empty() || is_closing_; });
    if (jobs_.empty()) return;
    std::packaged_task<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    changed_.notify_all();
    lock.unlock();
    job();
    job.get_future().get();
  }
}

void LiveWriter::close_file(Ending& ending, const Rotation& rotation) {
  Period& period = ending.period;
  for (std::string& note : namer_->symbolizer().take_notes()) period.profile.note(std::move(note));
  append(ending.batches.take(period.profile, true));
  period.path = file_->path();
  namer_->symbolizer().start_over();
  frames_ = {};
  encoder_ = {};
  if (handing_over_.valid()) handing_over_.get();
  if (failure()) return;
  handing_over_ = std::async(std::launch::async, [this, &rotation, ended = std::move(period)]() mutable {
    check(rotation.on_end(std::exchange(ended, {})));
    // Periods differ in size, and the allocator would keep the largest.
    ::malloc_trim(0);
  });
  if (ending.next_path.empty()) return;
  Result<std::unique_ptr<RecordingFile>> next = RecordingFile::create(ending.next_path);
  if (check(next ? (*next)->publish() : next.error())) file_ = std::move(*next);
}

std::vector<std::string> LiveWriter::finish_naming() {
  if (!thread_.joinable()) return {};
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
    changed_.notify_all();
  }
  thread_.join();
  if (handing_over_.valid()) handing_over_.get();
  return namer_->symbolizer().take_notes();
}

void LiveWriter::append(const recording::Batch& batch) {
  if (!failure()) check(file_->append(encoder_.encode(frames_, batch)));
}

bool LiveWriter::check(const Result<>& result) {
  const std::lock_guard lock(mutex_);
  if (!result && !failure_) failure_ = result.error();
  return static_cast<bool>(result);
}

std::optional<Error> LiveWriter::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

}  // namespace rootward
