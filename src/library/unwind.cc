#include <fmt/core.h>

#include <cctype>

#include "base/text.h"
#include "binary/mapped_file.h"
#include "library/process_state.h"

namespace rootward::v1 {
namespace {

void check_range(const char* what, u64 start, u64 size) {
  if (start + size < start)
    throw Error(fmt::format("{} of {:#x} bytes at {:#x} runs past the last address", what, size, start),
                "Give its size, not its end.");
}

}  // namespace

struct StackCopy::State {
  struct Piece {
    u64 address = 0;
    std::string bytes;
  };

  rootward::Arch arch = rootward::Arch::other;
  Registers registers;
  std::vector<Piece> pieces;
};

StackCopy::StackCopy(Arch arch, std::uint64_t pc, std::uint64_t stack_pointer)
    : state_(std::make_unique<State>()) {
  if (arch != Arch::x86_64 && arch != Arch::aarch64)
    throw Error("this version of librootward does not know that processor");
  state_->arch = arch == Arch::x86_64 ? rootward::Arch::x86_64 : rootward::Arch::aarch64;
  state_->registers.pc = pc;
  state_->registers.set(abi_of(state_->arch).sp, stack_pointer);
}

StackCopy::StackCopy(StackCopy&&) noexcept = default;
StackCopy& StackCopy::operator=(StackCopy&&) noexcept = default;
StackCopy::~StackCopy() = default;

void StackCopy::set_register(unsigned number, std::uint64_t value) {
  State& state = *Access::state(*this);
  const unsigned last = state.arch == rootward::Arch::x86_64 ? +x86_64::r15 : +aarch64::sp;
  if (number > last)
    throw Error(fmt::format("{} is not the DWARF number of a general register", number),
                fmt::format("On this processor they are 0 to {}.", last));
  state.registers.set(number, value);
}

void StackCopy::add_memory(std::uint64_t address, const void* bytes, std::size_t size) {
  check_range("memory", address, size);
  std::vector<State::Piece>& pieces = Access::state(*this)->pieces;
  // The walker is fastest within one segment, and a stack often comes page by page.
  if (pieces.empty() || pieces.back().address + pieces.back().bytes.size() != address)
    pieces.push_back({address});
  if (size > 0) pieces.back().bytes.append(static_cast<const char*>(bytes), size);
}

Process::Process(const Options& options)
    : state_(std::make_shared<State>(Access::state(options)->read.symbols)) {}

Process::Process(Process&&) noexcept = default;
Process& Process::operator=(Process&&) noexcept = default;
Process::~Process() = default;

void Process::map(std::uint64_t start, std::uint64_t size, std::uint64_t file_offset, const std::string& path,
                  const std::string& build_id) {
  check_range("a mapping", start, size);
  FileIdentity file{path.empty() ? "//anon" : path};
  for (const unsigned char digit : build_id) {
    if (std::isxdigit(digit) == 0)
      throw Error("'" + printable(build_id) + "' is not a build id", "Give it in hex, as readelf -n does.");
    file.build_id += static_cast<char>(std::tolower(digit));
  }
  // Binaries are looked for only by whole paths.
  if (!file.path.starts_with('/') && !file.path.starts_with('[')) file.path = real_path(path);
  State& state = *Access::state(*this);
  state.resolver.on_mapping(
      {.pid = State::kPid, .start = start, .length = size, .file_offset = file_offset, .file = file});
  state.traced_code.forget();
}

void Process::add_function(std::uint64_t start, std::uint64_t size, const std::string& name) {
  check_range("a function", start, size);
  State& state = *Access::state(*this);
  const FrameId frame = state.resolver.add_frame({.lines = {{name}}, .address = start});
  state.added_functions.map(start, start + size, {start, frame});
}

Stack Process::unwind(const StackCopy& copy) {
  State& state = *Access::state(*this);
  const auto& copied = *Access::state(copy);
  const std::shared_ptr<Binary> leaf = state.resolver.code_at(State::kPid, copied.registers.pc).binary;
  if (leaf && leaf->elf() != nullptr && leaf->elf()->arch() != copied.arch)
    throw Error(leaf->identity().path + " is code for another processor than the stack copy's",
                "Check the copy's Arch. For another machine's binaries, use Options::symfs.");
  std::vector<Segment> segments;
  segments.reserve(copied.pieces.size());
  for (const auto& piece : copied.pieces) segments.push_back({piece.address, as_bytes(piece.bytes)});
  const Capture capture{.arch = copied.arch, .registers = copied.registers, .segments = segments};
  const rootward::Sample sample =
      state.resolver.resolve({.pid = State::kPid, .tid = State::kPid, .capture = &capture});
  return Access::stack(state.tables, sample, Access::Frames::lines);
}

std::vector<std::string> Process::notes() {
  State& state = *Access::state(*this);
  state.resolver.finish();
  return state.tables->profile.notes;
}

}  // namespace rootward::v1
