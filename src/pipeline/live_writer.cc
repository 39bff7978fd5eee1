#include "pipeline/live_writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "formats/recording/chunk.h"

namespace rootward {

Result<std::unique_ptr<LiveWriter>> LiveWriter::create(const std::string& path) {
  std::unique_ptr<LiveWriter> writer(new LiveWriter);
  writer->path_ = path;
  if (path == "-") {
    if (::isatty(STDOUT_FILENO) == 1)
      return usage_error("a recording is not for a terminal",
                         "Redirect standard output, or name a file with -o.");
    writer->file_.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    writer->file_.reset(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    const std::string temporary = path + ".tmp" + std::to_string(::getpid());
    writer->file_.reset(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (writer->file_) {
      writer->temporary_path_ = temporary;
      give_to_sudo_caller(writer->file_.get());
    }
  }
  if (!writer->file_) return system_error("cannot write " + path, errno, remedy_for_writing(errno));
  writer->append(recording::file_header());
  if (std::optional<Error> failure = writer->failure()) return *failure;
  return writer;
}

LiveWriter::~LiveWriter() {
  finish_naming();
  if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

Result<> LiveWriter::publish() {
  if (temporary_path_.empty()) return {};
  // If this fails the recording goes on under its temporary name, which the error gives.
  const std::string temporary = std::exchange(temporary_path_, {});
  if ((::rename(path_.c_str(), (path_ + ".old").c_str()) != 0 && errno != ENOENT) ||
      ::rename(temporary.c_str(), path_.c_str()) != 0)
    return system_error("cannot keep the existing " + path_ + " as " + path_ + ".old", errno,
                        "The new recording is in " + temporary + ".");
  return {};
}

void LiveWriter::name_in_background(const SymbolOptions& symbols, FrameTable& frames) {
  namer_.emplace(symbols);
  thread_ = std::thread([this, &frames] { work(frames); });
}

void LiveWriter::write(const FrameTable& frames, std::vector<PendingFrame> pending, recording::Batch batch) {
  if (!thread_.joinable()) return append(encoder_.encode(frames, batch));
  const std::lock_guard lock(mutex_);
  jobs_.push_back({std::move(pending), std::move(batch)});
  changed_.notify_one();
}

void LiveWriter::work(FrameTable& frames) {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !jobs_.empty() || is_closing_; });
    if (jobs_.empty()) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    namer_->name(job.pending, frames);
    append(encoder_.encode(frames, job.batch));
  }
}

std::vector<std::string> LiveWriter::finish_naming() {
  if (!thread_.joinable()) return {};
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
    changed_.notify_one();
  }
  thread_.join();
  return namer_->symbolizer().take_notes();
}

void LiveWriter::append(std::string_view bytes) {
  if (failure()) return;
  const int code = write_all(file_.get(), bytes);
  size_ += bytes.size();
  const std::lock_guard lock(mutex_);
  failure_ = code;
}

std::optional<Error> LiveWriter::failure() const {
  const std::lock_guard lock(mutex_);
  if (failure_ == 0) return std::nullopt;
  return system_error("cannot write " + path_, failure_, remedy_for_writing(failure_));
}

}  // namespace rootward
