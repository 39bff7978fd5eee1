#include "runtimes/cpython/frames.h"

#include <algorithm>

#include "runtimes/cpython/live_frames.h"

namespace rootward::cpython {
namespace {

// A program can make code objects without end.
constexpr std::size_t kMostCodeBytes = 64 << 20;
constexpr std::size_t kBytesPerEntry = 64;
constexpr std::size_t kBytesPerWork = 256;

constexpr FrameId kHidden = ~FrameId{0};

// From 3.13 on, a specialised call of a class pushes a frame of this static code, which tracebacks hide.
bool is_init_shim(const Code& code) { return code.name == "__init__" && code.file == "__init__"; }

ReadMemory live_reader(Host& host) {
  return
      [&host](u64 address, std::span<u8> into) { return host.memory().read(address, into) == into.size(); };
}

// A page of old frames that is swapped out stays so until somebody reads it.
void bring_back(Host& host, u64 frame) {
  std::array<u8, CPYTHON_FRAME_BYTES> bytes{};
  host.memory().read(frame, bytes);
}

}  // namespace

void Frames::read(const Capture& capture) {
  if (code_bytes_ > kMostCodeBytes) forget_codes();
  budget_.renew(capture);
  frames_.clear();
  loops_.clear();
  next_loop_ = 0;
  end_ = StackEnd::runtime;
  const Memory copies(capture.segments);
  // A thread that was found waiting has been read from outside, and has nothing to be joined to.
  const bool stands_still = capture.later_time != 0 && capture.later.bytes.empty() && capture.tls_base != 0;
  const std::vector<cpython_record> listed =
      stands_still ? list_live_frames(plan_, live_reader(host_), capture.tls_base)
                   : std::vector<cpython_record>{};
  const std::size_t count = stands_still ? listed.size() : capture.payload.size() / sizeof(cpython_record);
  for (std::size_t index = 0; index < count; ++index) {
    const auto record = stands_still
                            ? listed[index]
                            : load<cpython_record>(capture.payload.data() + index * sizeof(cpython_record));
    switch (record.position) {
      case CPYTHON_START: newest_ = record.address; break;
      case CPYTHON_LOOP: loops_.push_back({record.address, frames_.size()}); break;
      case CPYTHON_END: end_ = StackEnd::root; return;
      case CPYTHON_FULL: end_ = StackEnd::budget; return;
      case CPYTHON_BROKEN: return bring_back(host_, record.address);
      default: add(record, copies);
    }
  }
}

void Frames::forget_codes() {
  codes_.clear();
  code_bytes_ = 0;
  code_index_.clear();
  by_record_.clear();
  at_line_.clear();
}

std::optional<Frames::Loop> Frames::peek() const {
  if (next_loop_ >= loops_.size()) return std::nullopt;
  const std::size_t first = next_loop_ == 0 ? 0 : loops_[next_loop_ - 1].frame_count;
  const LoopEnd& loop = loops_[next_loop_];
  return Loop{loop.anchor, std::span(frames_).subspan(first, loop.frame_count - first)};
}

std::span<const FrameId> Frames::unfinished() const {
  return std::span(frames_).subspan(loops_.empty() ? 0 : loops_.back().frame_count);
}

void Frames::add(const cpython_record& record, const Memory& copies) {
  const std::array<u64, 2> record_key{record.address, pair_key(record.stamp, record.position)};
  if (const FrameId* known = by_record_.find(record_key)) [[likely]] {
    if (*known != kHidden) frames_.push_back(*known);
    return;
  }
  const std::array<u64, 2> key{record.address, record.stamp};
  const u32* index = code_index_.find(key);
  if (index == nullptr) {
    std::optional<Code> code = code_bytes_ <= kMostCodeBytes ? load_code(record, copies) : std::nullopt;
    if (!code) return frames_.push_back(unknown_frame());
    code_bytes_ += sizeof(Code) + code->name.size() + code->file.size() + code->lines.size_in_bytes();
    index = &(code_index_[key] = static_cast<u32>(codes_.size()));
    codes_.push_back(std::move(*code));
  }
  const std::optional<FrameId> frame =
      is_init_shim(codes_[*index]) ? kHidden : frame_in(*index, record.position);
  if (!frame) return frames_.push_back(unknown_frame());
  code_bytes_ += kBytesPerEntry;
  by_record_[record_key] = *frame;
  if (*frame != kHidden) frames_.push_back(*frame);
}

// The copies may lack what was paged out or too long, or may have come with a
// sample that was lost. The process then serves, if the object is still there.
std::optional<Code> Frames::load_code(const cpython_record& record, const Memory& copies) {
  const auto may_read = [this](std::span<u8> into) { return budget_.work(1 + into.size() / kBytesPerWork); };
  const ReadMemory from_copies = [&](u64 address, std::span<u8> into) {
    return may_read(into) && copies.copy(address, into);
  };
  const ReadMemory from_process = [&](u64 address, std::span<u8> into) {
    return may_read(into) && host_.memory().read(address, into) == into.size();
  };
  std::optional<Code> copied = read_code(plan_, from_copies, record.address);
  if (copied && !copied->lines.empty()) return copied;
  std::optional<Code> live = read_code(plan_, from_process, record.address);
  return live && read_stamp(plan_, from_process, record.address) == record.stamp ? live : copied;
}

std::optional<FrameId> Frames::frame_in(u32 code, i32 offset) {
  const Code& found = codes_[code];
  const u32 line = found.lines.line_at(offset);
  if (const FrameId* known = at_line_.find(pair_key(code, line))) return *known;
  if (!budget_.keep(kBytesPerEntry + found.name.size() + found.file.size())) return std::nullopt;
  return at_line_[pair_key(code, line)] =
             host_.add_frame({.lines = {{found.name, found.file, line, found.variant()}},
                              .kind = kPythonKind,
                              .module_path = found.file});
}

FrameId Frames::unknown_frame() {
  if (!unknown_) unknown_ = host_.add_frame({.lines = {{"[unknown]"}}, .kind = kPythonKind});
  return *unknown_;
}

}  // namespace rootward::cpython
