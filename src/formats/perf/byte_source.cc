#include "formats/perf/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace rootward::perf {
namespace {

// Reads start small after each skip, and double up to what the processor's cache holds well.
constexpr std::size_t kLeastReadAhead = 1024;
constexpr std::size_t kMostReadAhead = 128 << 10;

}  // namespace

std::size_t read_at(int file, u64 offset, std::span<u8> into) {
  std::size_t done = 0;
  while (done < into.size()) {
    const ssize_t count =
        pread(file, into.data() + done, into.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    done += count;
  }
  return done;
}

std::string read_at(int file, u64 offset, u64 size) {
  const u64 file_size = size_of_file(file);
  std::string bytes(std::min(size, file_size - std::min(offset, file_size)), '\0');
  bytes.resize(read_at(file, offset, {reinterpret_cast<u8*>(bytes.data()), bytes.size()}));
  return bytes;
}

u64 size_of_file(int file) {
  struct stat status {};
  return fstat(file, &status) == 0 ? status.st_size : 0;
}

Result<UniqueFd> spool(InputStream& input) {
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  const auto failure = [&](int code) {
    return system_error(
        "cannot copy " + input.name() + " to " + folder, code,
        "A perf.data file keeps its build ids and event names at its end, so one that is piped or "
        "gzipped is copied first.\nSet TMPDIR to a folder with room, or pass the plain file.");
  };
  std::string path = folder + "/rootward-XXXXXX";
  UniqueFd file(mkostemp(path.data(), O_CLOEXEC));
  if (!file) return failure(errno);
  unlink(path.c_str());
  for (Bytes bytes; !(bytes = input.peek(1)).empty(); input.consume(bytes.size()))
    if (const int code = write_all(file.get(), as_text(bytes)); code != 0) return failure(code);
  return file;
}

void ByteSource::fill(std::size_t size) {
  if (stream_ != nullptr) {
    stream_->consume(position_ - stream_->position());
    window_ = stream_->peek(size);
    return;
  }
  const std::size_t kept = window_.size();
  if (position_ + kept >= end_) return;
  read_ahead_ = std::clamp(read_ahead_ * 2, kLeastReadAhead, kMostReadAhead);
  const std::size_t wanted = std::min<u64>(std::max(size, kept + read_ahead_), end_ - position_);
  if (kept > 0) std::memmove(buffer_.data(), window_.data(), kept);
  if (buffer_.size() < wanted) buffer_.resize(wanted);
  const std::size_t count = read_at(file_, position_ + kept, std::span(buffer_).subspan(kept, wanted - kept));
  if (kept + count < wanted) end_ = position_ + kept + count;
  window_ = Bytes(buffer_).first(kept + count);
}

bool ByteSource::skip(u64 size) {
  if (size <= window_.size()) {
    consume(size);
    return true;
  }
  window_ = {};
  if (stream_ != nullptr) {
    stream_->consume(position_ - stream_->position());
    const bool complete = stream_->skip(size);
    position_ = stream_->position();
    return complete;
  }
  read_ahead_ = 0;
  const u64 left = end_ - std::min(position_, end_);
  position_ += std::min(size, left);
  return size <= left;
}

}  // namespace rootward::perf
