#include "sinks/file/live_writer.h"

#include <malloc.h>

namespace rootward {
namespace {

// Minutes of batches. Past that the disk has stalled, and walking waits so that samples are dropped
// and counted.
constexpr std::size_t kMostWaitingJobs = 512;

// With the 400 ms that a batch spans, this keeps the file within a second of the present.
constexpr std::chrono::milliseconds kTimeForNames{200};

}  // namespace

void LiveWriter::name_in_background(const SymbolOptions& symbols) {
  symbols_ = symbols;
  namer_.emplace(symbols);
  thread_ = std::thread([this] { work(); });
  if (file_->can_be_cut()) stopgap_thread_ = std::thread([this] { stand_in(); });
}

void LiveWriter::write(std::vector<PendingFrame> pending, recording::Batch batch) {
  if (!thread_.joinable()) return append(encoder_.encode(frames_, batch));
  submit({std::move(pending), std::move(batch)});
}

void LiveWriter::end_period(Ending ending) { submit({.ending = std::move(ending)}); }

void LiveWriter::submit(Job job) {
  job.due = std::chrono::steady_clock::now() + kTimeForNames;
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
    Job& job = jobs_.front();
    lock.unlock();
    std::vector<FrameDescription> names;
    names.reserve(job.pending.size());
    for (const PendingFrame& frame : job.pending) names.push_back(namer_->describe(frame));
    complete(job, names);
  }
}

void LiveWriter::complete(Job& job, const std::vector<FrameDescription>& names) {
  const std::lock_guard file_lock(file_mutex_);
  for (const FrameDescription& name : names) frames_.add_frame(name);
  if (job.ending)
    close_file(*job.ending);
  else if (stopgap_)
    stopgap_->real_end += encoder_.encode(frames_, job.batch);
  else
    append(encoder_.encode(frames_, job.batch));
  if (stopgap_ && covered_ == 1) {
    if (!failure() && check(file_->cut_to(stopgap_->start))) append(stopgap_->real_end);
    stopgap_.reset();
  }
  const std::lock_guard lock(mutex_);
  jobs_.pop_front();
  if (covered_ > 0) --covered_;
  changed_.notify_all();
}

// What follows the end of a period belongs in a file that does not exist yet.
const LiveWriter::Job* LiveWriter::first_uncovered() const {
  return covered_ < jobs_.size() && !jobs_[covered_].ending && !failure_ ? &jobs_[covered_] : nullptr;
}

void LiveWriter::stand_in() {
  const auto overdue = [this] {
    const Job* job = first_uncovered();
    return job != nullptr && job->due <= std::chrono::steady_clock::now() ? job : nullptr;
  };
  for (std::unique_lock lock(mutex_); !is_closing_ || !jobs_.empty();) {
    if (const Job* next = first_uncovered(); overdue() == nullptr) {
      if (next == nullptr)
        changed_.wait(lock);
      else
        changed_.wait_for(lock, next->due - std::chrono::steady_clock::now());
      continue;
    }
    lock.unlock();
    const std::lock_guard file_lock(file_mutex_);
    lock.lock();
    const Job* job = overdue();
    if (job == nullptr) continue;
    lock.unlock();
    if (!stopgap_) stopgap_.emplace(symbols_, frames_, encoder_, file_->size());
    append(stopgap_->encode(job->pending, job->batch));
    lock.lock();
    ++covered_;
  }
}

void LiveWriter::close_file(Ending& ending) {
  Period& period = ending.period;
  for (std::string& note : namer_->symbolizer().take_notes()) period.profile.note(std::move(note));
  append(encoder_.encode(frames_, ending.batches.take(period.profile, true)));
  period.path = file_->path();

  namer_->symbolizer().start_over();
  frames_ = {};
  encoder_ = {};
  if (handing_over_.valid()) handing_over_.get();
  if (failure()) return;
  handing_over_ =
      std::async(std::launch::async, [this, rotation = ending.rotation, ended = std::move(period)]() mutable {
        check(rotation->on_end(std::exchange(ended, {})));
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
  if (stopgap_thread_.joinable()) stopgap_thread_.join();
  if (handing_over_.valid()) handing_over_.get();
  return namer_->symbolizer().take_notes();
}

void LiveWriter::append(std::string_view bytes) {
  if (!failure()) check(file_->append(bytes));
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
