#include "sinks/file_writer.h"

#include <future>

#include "model/copy_frames.h"
#include "os/priority.h"

namespace rootward {
namespace {

constexpr std::size_t kMostWaitingJobs = 512;

// With the 400 ms that a batch spans, this keeps the file within a second of the present.
constexpr std::chrono::milliseconds kTimeForNames{200};

// Ahead of a crowd of ordinary threads, without taking a whole CPU from one of them for seconds.
constexpr int kNiceOfNaming = -5;

SymbolOptions without_dwarf(SymbolOptions symbols) {
  symbols.inline_frames = symbols.awaits_downloads = false;
  return symbols;
}

}  // namespace

struct FileWriter::ProvisionalEnd {
  u64 start;
  FrameNamer namer;
  FrameTable frames;
  recording::FileEncoder encoder;
  std::size_t jobs = 0;    // How many of the waiting jobs it holds.
  std::string real_end{};  // As far as that is ready.
};

FileWriter::FileWriter(std::unique_ptr<RecordingFile> file, std::shared_ptr<SharedNamer> namer)
    : file_(std::move(file)), namer_(std::move(namer)), thread_([this] { work(); }) {}

FileWriter::~FileWriter() { wait(); }

void FileWriter::submit(Job job) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return jobs_.size() < kMostWaitingJobs; });
  jobs_.push_back(std::move(job));
  changed_.notify_all();
}

void FileWriter::wait() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
    changed_.notify_all();
  }
  thread_.join();
}

// Only this thread removes jobs, and adding one moves no other.
const FileWriter::Job* FileWriter::job_at(std::size_t index, bool waits) {
  std::unique_lock lock(mutex_);
  if (waits) changed_.wait(lock, [&] { return index < jobs_.size() || is_closing_; });
  return index < jobs_.size() ? &jobs_[index] : nullptr;
}

void FileWriter::work() {
  while (const Job* job = job_at(0, true)) {
    if (job->publishes)
      if (const Result<> published = file_->publish(); !published) failure_ = published.error();
    write(*job, name(*job));
    const std::lock_guard lock(mutex_);
    jobs_.pop_front();
    changed_.notify_all();
  }
}

std::vector<FrameDescription> FileWriter::name(const Job& job) {
  if (job.new_frames.empty() || has_failed_) return {};
  std::future<std::vector<FrameDescription>> names = std::async(std::launch::async, [&] {
    lower_priority_to(kNiceOfNaming);
    const std::lock_guard lock(namer_->mutex);
    std::vector<FrameDescription> described;
    described.reserve(job.new_frames.size());
    for (const PendingFrame& frame : job.new_frames) described.push_back(namer_->namer.describe(frame));
    return described;
  });
  // Once names are late, each job that comes meanwhile is late too.
  if (provisional_) write_provisionally();
  while (file_->can_be_cut() && names.wait_for(kTimeForNames) == std::future_status::timeout)
    write_provisionally();
  return names.get();
}

void FileWriter::write_provisionally() {
  if (!provisional_)
    provisional_.reset(new ProvisionalEnd{file_->size(), FrameNamer(without_dwarf(namer_->symbols)),
                                          copy_frames(frames_, true), encoder_});
  ProvisionalEnd& end = *provisional_;
  for (const Job* job = nullptr; (job = job_at(end.jobs, false)) != nullptr; ++end.jobs) {
    end.namer.name(job->new_frames, end.frames);
    append(end.encoder.encode(end.frames, job->batch));
  }
}

void FileWriter::write(const Job& job, const std::vector<FrameDescription>& names) {
  for (const FrameDescription& name : names) frames_.add_frame(name);
  const std::string bytes = encoder_.encode(frames_, job.batch);
  if (!provisional_) return append(bytes);
  provisional_->real_end += bytes;
  if (--provisional_->jobs > 0) return;
  const std::unique_ptr<ProvisionalEnd> end = std::move(provisional_);
  if (has_failed_) return;
  if (const Result<> cut = file_->cut_to(end->start); !cut) {
    failure_ = cut.error();
    has_failed_ = true;
  }
  append(end->real_end);
}

void FileWriter::append(std::string_view bytes) {
  if (has_failed_) return;
  if (const Result<> appended = file_->append(bytes); !appended) {
    failure_ = appended.error();
    has_failed_ = true;
  }
}

Result<> FileWriter::result() const {
  if (!failure_) return {};
  Error error = *failure_;
  if (has_failed_) error.remedy += " What was written until then can be read.";
  return error;
}

}  // namespace rootward
