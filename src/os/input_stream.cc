#include "os/input_stream.h"

#include <fcntl.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <tuple>

namespace rootward {
namespace {

// Small enough that what was read is still in the cache when it is parsed.
constexpr std::size_t kReadSize = 1 << 17;

bool is_gzip(Bytes start) { return as_text(start).starts_with("\x1f\x8b\x08"); }

// An InputStream, as RapidJSON's decoders read one. They fix the names of the members.
// NOLINTBEGIN(readability-identifier-naming)
struct EncodedBytes {
  using Ch = char;

  const char* Peek4() {
    const Bytes start = input.peek(4);
    return start.size() >= 4 ? as_text(start).data() : nullptr;
  }

  char Take() {
    const Bytes next = input.peek(1);
    has_ended = next.empty();
    if (has_ended) return 0;
    input.consume(1);
    return static_cast<char>(next[0]);
  }

  InputStream& input;
  bool has_ended = false;
};

struct Utf8Bytes {
  using Ch = char;

  void Put(char byte) { *next++ = byte; }

  u8* next;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace

struct InputStream::Source {
  virtual ~Source() = default;

  // Gives 0 at the end. `out` has room for at least four bytes.
  virtual Result<std::size_t> read(std::span<u8> out) = 0;

  // How much of the underlying file has been read, and its size.
  virtual std::pair<u64, u64> progress() const { return {0, 0}; }

  virtual int plain_file() const { return -1; }

  // Moves ahead without reading, and tells how far.
  virtual u64 seek_ahead(u64 /*size*/) { return 0; }
};

struct InputStream::FileSource final : Source {
  FileSource(UniqueFd opened, std::string path) : fd(std::move(opened)), name(std::move(path)) {
    struct stat status {};
    // Standard input may be a file that another program has read a part of.
    is_plain = ::fstat(fd.get(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
               ::lseek(fd.get(), 0, SEEK_CUR) == 0;
    if (is_plain) total = status.st_size;
  }

  Result<std::size_t> read(std::span<u8> out) override {
    ssize_t got = 0;
    do got = ::read(fd.get(), out.data(), out.size());
    while (got < 0 && errno == EINTR);
    if (got < 0) return system_error("cannot read " + name, errno);
    done += got;
    return static_cast<std::size_t>(got);
  }

  std::pair<u64, u64> progress() const override { return {done, total}; }
  int plain_file() const override { return is_plain ? fd.get() : -1; }

  u64 seek_ahead(u64 size) override {
    size = std::min(size, total - std::min(done, total));
    if (size == 0 || ::lseek(fd.get(), static_cast<off_t>(size), SEEK_CUR) < 0) return 0;
    done += size;
    return size;
  }

  UniqueFd fd;
  std::string name;
  bool is_plain = false;
  u64 done = 0;
  u64 total = 0;
};

struct InputStream::MemorySource final : Source {
  explicit MemorySource(std::string content) : bytes(std::move(content)) {}

  Result<std::size_t> read(std::span<u8> out) override {
    const std::size_t size = bytes.copy(reinterpret_cast<char*>(out.data()), out.size(), done);
    done += size;
    return size;
  }

  std::pair<u64, u64> progress() const override { return {done, bytes.size()}; }

  std::string bytes;
  std::size_t done = 0;
};

struct InputStream::GzipSource final : Source {
  explicit GzipSource(InputStream compressed)
      : inner(std::move(compressed)), status(inflateInit2(&stream, 16 + MAX_WBITS)) {}
  ~GzipSource() override { inflateEnd(&stream); }

  Result<std::size_t> read(std::span<u8> out) override {
    stream.next_out = out.data();
    stream.avail_out = out.size();
    while (stream.avail_out == out.size()) {
      const Bytes in = inner.peek(3);
      if (status == Z_STREAM_END) {
        if (!is_gzip(in)) break;
        status = inflateReset(&stream);
      }
      if (status != Z_OK) return damage();
      stream.next_in = const_cast<u8*>(in.data());
      stream.avail_in = in.size();
      status = inflate(&stream, Z_NO_FLUSH);
      inner.consume(in.size() - stream.avail_in);
    }
    return out.size() - stream.avail_out;
  }

  Error damage() const {
    if (inner.failure()) return *inner.failure();
    return {"the gzip data of " + inner.name() + (status == Z_BUF_ERROR ? " is cut off" : " is damaged"),
            "Copy or compress the file again."};
  }

  std::pair<u64, u64> progress() const override { return inner.source_->progress(); }

  InputStream inner;
  z_stream stream{};
  int status;
};

struct InputStream::WideTextSource final : Source {
  explicit WideTextSource(InputStream encoded) : inner(std::move(encoded)) {}

  Result<std::size_t> read(std::span<u8> out) override {
    using Utf8 = rapidjson::UTF8<>;
    constexpr unsigned kReplacement = 0xfffd;
    Utf8Bytes written{out.data()};
    // The decoder reads one unit ahead, so `bytes` ends when the last one has been taken.
    while (out.data() + out.size() - written.next >= 4 && !bytes.has_ended)
      if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, Utf8>::Transcode(units, written))
        Utf8::Encode(written, kReplacement);
    if (written.next == out.data() && inner.failure()) return *inner.failure();
    return static_cast<std::size_t>(written.next - out.data());
  }

  std::pair<u64, u64> progress() const override { return inner.source_->progress(); }

  InputStream inner;
  EncodedBytes bytes{inner};
  rapidjson::AutoUTFInputStream<unsigned, EncodedBytes> units{bytes};
};

InputStream::InputStream(std::unique_ptr<Source> source, std::string name)
    : source_(std::move(source)), buffer_(nullptr, std::free), name_(std::move(name)) {}
InputStream::InputStream(InputStream&&) noexcept = default;
InputStream& InputStream::operator=(InputStream&&) noexcept = default;
InputStream::~InputStream() = default;

Result<InputStream> InputStream::open(const std::string& path) {
  const std::string name = path == "-" ? "standard input" : path;
  UniqueFd fd;
  if (path == "-") {
    fd.reset(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
    if (!fd) return system_error("cannot read " + name, errno);
  } else {
    RW_ASSIGN(fd, open_for_reading(path));
  }
  InputStream input(std::make_unique<FileSource>(std::move(fd), name), name);
  input.undo_gzip();
  return input;
}

InputStream InputStream::from_memory(std::string bytes, std::string name) {
  InputStream input(std::make_unique<MemorySource>(std::move(bytes)), std::move(name));
  input.undo_gzip();
  return input;
}

template <class Decoder>
void InputStream::decode_with() {
  auto progress = std::exchange(on_progress, nullptr);
  std::string name = name_;
  auto decoder = std::make_unique<Decoder>(std::move(*this));
  *this = InputStream(std::move(decoder), std::move(name));
  on_progress = std::move(progress);
}

void InputStream::undo_gzip() {
  if (is_gzip(peek(3))) decode_with<GzipSource>();
}

void InputStream::decode_text() {
  const std::string_view start = as_text(peek(4));
  rapidjson::MemoryStream preview(start.data(), start.size());
  if (rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream>(preview).GetType() != rapidjson::kUTF8)
    decode_with<WideTextSource>();
  if (as_text(peek(3)).starts_with("\xef\xbb\xbf")) consume(3);
}

int InputStream::plain_file() const { return source_->plain_file(); }

u64 InputStream::stored_size() const {
  const auto [done, total] = source_->progress();
  return plain_file() >= 0 ? std::max(done, total) : done;
}

bool InputStream::skip(u64 size) {
  while (size > end_ - start_) {
    size -= end_ - start_;
    start_ = end_;
    const u64 sought = source_->seek_ahead(size);
    delivered_ += sought;
    size -= sought;
    if (size > 0 && peek(1).empty()) return false;
  }
  consume(size);
  return true;
}

void InputStream::make_room(std::size_t size) {
  if (capacity_ - end_ >= size) return;
  const std::size_t unread = end_ - start_;
  if (start_ != 0) std::memmove(buffer_.get(), buffer_.get() + start_, unread);
  start_ = 0;
  end_ = unread;
  // With little to spare, each read would move all that is unread.
  if (capacity_ - unread >= std::max(size, unread / 4)) return;
  // realloc() moves a large buffer's pages, so that there are never two copies.
  const std::size_t capacity = unread + std::max(2 * size, unread / 2);
  void* larger = std::realloc(buffer_.get(), capacity);
  if (larger == nullptr) throw std::bad_alloc();
  static_cast<void>(buffer_.release());
  buffer_.reset(static_cast<u8*>(larger));
  capacity_ = capacity;
}

// The buffer grows only as bytes arrive, so a false size in a file allocates nothing.
void InputStream::fill(std::size_t size) {
  while (end_ - start_ < size && !ended_) {
    make_room(kReadSize);
    const Result<std::size_t> got = source_->read({buffer_.get() + end_, kReadSize});
    if (!got) failure_ = got.error();
    ended_ = !got || *got == 0;
    if (ended_) break;
    end_ += *got;
    delivered_ += *got;
  }
  if (on_progress) std::apply(on_progress, source_->progress());
}

}  // namespace rootward
