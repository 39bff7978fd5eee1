#include "runtimes/cpython/code_names.h"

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

}  // namespace

void CodeNames::begin(const Capture& capture) {
  budget_.renew(capture);
  if (code_bytes_ <= kMostCodeBytes) return;
  codes_.clear();
  code_bytes_ = 0;
  code_index_.clear();
  by_record_.clear();
  at_line_.clear();
}

void CodeNames::append(const cpython_record& record, const Memory& copies, std::vector<FrameId>& frames) {
  if (const FrameId frame = find(record, copies); frame != kHidden) frames.push_back(frame);
}

FrameId CodeNames::find(const cpython_record& record, const Memory& copies) {
  const std::array<u64, 3> record_key{record.address, record.stamp, static_cast<u32>(record.position)};
  if (const FrameId* known = by_record_.find(record_key)) [[likely]]
    return *known;
  if (record.position == CPYTHON_NATIVE_AWAITABLE) return marker(native_awaitable_, "[native awaitable]");
  const std::array<u64, 2> key{record.address, record.stamp};
  const u32* index = code_index_.find(key);
  if (index == nullptr) {
    std::optional<Code> code = code_bytes_ <= kMostCodeBytes ? load_code(record, copies) : std::nullopt;
    if (!code) return marker(unknown_, "[unknown]");
    code_bytes_ += sizeof(Code) + code->name.size() + code->file.size() + code->lines.size_in_bytes();
    index = &(code_index_[key] = static_cast<u32>(codes_.size()));
    codes_.push_back(std::move(*code));
  }
  const std::optional<FrameId> frame =
      is_init_shim(codes_[*index]) ? kHidden : frame_in(*index, record.position);
  if (!frame) return marker(unknown_, "[unknown]");
  code_bytes_ += kBytesPerEntry;
  return by_record_[record_key] = *frame;
}

// The copies may lack what was paged out or too long, or may have come with a
// sample that was lost. The process then serves, if the object is still there.
std::optional<Code> CodeNames::load_code(const cpython_record& record, const Memory& copies) {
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
  return live && read_stamp(plan_, from_process, record.address, record.stamp) == record.stamp ? live
                                                                                               : copied;
}

std::optional<FrameId> CodeNames::frame_in(u32 code, i32 offset) {
  const Code& found = codes_[code];
  const u32 line = found.lines.line_at(offset);
  if (const FrameId* known = at_line_.find(pair_key(code, line))) return *known;
  if (!budget_.keep(kBytesPerEntry + found.name.size() + found.file.size())) return std::nullopt;
  return at_line_[pair_key(code, line)] =
             host_.add_frame({.lines = {{found.name, found.file, line, found.variant()}},
                              .kind = kPythonKind,
                              .module_path = found.file});
}

FrameId CodeNames::marker(std::optional<FrameId>& frame, const char* name) {
  if (!frame) frame = host_.add_frame({.lines = {{name}}, .kind = kPythonKind});
  return *frame;
}

}  // namespace rootward::cpython
