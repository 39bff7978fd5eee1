#include "formats/perf/chain_builder.h"

#include <algorithm>

#include "binary/elf_file.h"
#include "binary/mapped_file.h"
#include "formats/perf/byte_source.h"
#include "formats/stored_kinds.h"

namespace rootward::perf {
namespace {

constexpr u64 kUserContext = PERF_CONTEXT_USER;
constexpr u64 kKernelContext = PERF_CONTEXT_KERNEL;

// Each module lies at the same address in every process.
constexpr int kModuleShift = 32;
constexpr u64 kFirstModuleAddress = u64{1} << 40;

constexpr std::size_t kLongestName = 4000;

// The truncation marker, and the context markers before it.
constexpr std::size_t kWordsForMarker = 3;

// Stripped, glibc's has no name, but its tables start a byte before it. No call returns to such a place.
bool is_signal_trampoline(const FrameTable& frames, FrameId frame, bool is_caller) {
  const FunctionId function = frames.lines(frame).front().function;
  const std::string_view name = frames.function_name(function);
  return frames.function(function).kind == FrameKind::native &&
         (name == "__restore_rt" || name == "__kernel_rt_sigreturn" ||
          (is_caller && frames.frame(frame).offset == 1));
}

}  // namespace

ChainBuilder::ChainBuilder(const Profile& profile, const Attribute& attribute)
    : profile_(profile), attribute_(attribute), files_(profile.frames.module_count()) {
  start_over();
}

void ChainBuilder::start_over() {
  mapped_.clear();
  named_.assign(kStackEndCount + profile_.frames.function_count(), false);
}

bool ChainBuilder::build(const Sample& sample, i32 pid, std::size_t most_words, std::vector<u64>& chain,
                         std::string& out) {
  chain.clear();
  u64 context = 0;
  bool in_user_side = false;
  bool follows_trampoline = false;
  std::size_t depth = 0;
  const auto add = [&](u64 address, u64 wanted_context) {
    if (std::exchange(context, wanted_context) != wanted_context) chain.push_back(context);
    chain.push_back(address);
    greatest_depth_ = std::max(greatest_depth_, ++depth);
  };
  // The first user marker tells our own reader where the kernel's frames end.
  const auto enter_user_side = [&] {
    if (!std::exchange(in_user_side, true)) chain.push_back(context = kUserContext);
  };

  const FrameTable& frames = profile_.frames;
  StackId node = sample.stack;
  for (; node != kEmptyStack; node = profile_.stacks.parent(node)) {
    const FrameId frame = profile_.stacks.frame(node);
    const std::span<const SourceLine> lines = frames.lines(frame);
    if (chain.size() + 2 + lines.size() + kWordsForMarker > most_words) break;
    // A traced or interrupted function stands at an instruction, and not after a call.
    const bool is_exact = follows_trampoline || frames.frame(frame).offset <= 1;
    follows_trampoline = !follows_trampoline && is_signal_trampoline(frames, frame, in_user_side);
    // perf names a caller's address as it is, and other readers the byte before it. Both must fall
    // within the instruction.
    const int shift = !in_user_side ? 0 : is_exact ? 1 : -1;
    const FrameKind kind = frames.function(lines.front().function).kind;
    if (kind != FrameKind::kernel) enter_user_side();
    if (const std::optional<u64> address = address_in_binary(frame, pid, out)) {
      add(*address + shift, kUserContext);
      continue;
    }
    has_own_user_names_ |= kind != FrameKind::kernel;
    for (std::size_t level = lines.size(); level-- > 0;) {
      const FunctionId function = lines[level].function;
      add(named_address(kStackEndCount + function, frames.function_name(function), kind, out) +
              (level > 0 ? kInlinedOffset : kCalledOffset),
          kKernelContext);
    }
  }

  const StackEnd end = node == kEmptyStack ? sample.end : StackEnd::max_stack;
  if (is_truncated(end)) {
    enter_user_side();
    add(named_address(static_cast<u32>(end), truncation_marker(end), FrameKind::native, out) + kCalledOffset,
        kKernelContext);
  }
  return node == kEmptyStack;
}

const ChainBuilder::ModuleFile& ChainBuilder::file_of(ModuleId module) {
  std::optional<ModuleFile>& known = files_[module];
  if (known) return *known;
  known.emplace();
  const std::string path(profile_.frames.string(profile_.frames.module(module).path));
  const std::string_view build_id = profile_.frames.string(profile_.frames.module(module).build_id);
  const UniqueFd fd = path.starts_with('/') && !build_id.empty() ? open_regular_file(path) : UniqueFd();
  if (!fd) return *known;
  const auto elf = ElfFile::open(fd.get(), path);
  if (elf && (*elf)->build_id() == build_id && size_of_file(fd.get()) >> kModuleShift == 0)
    known = {size_of_file(fd.get()), (*elf)->find_section(".symtab") != nullptr};
  return *known;
}

std::optional<u64> ChainBuilder::address_in_binary(FrameId frame_id, i32 pid, std::string& out) {
  const FrameTable& frames = profile_.frames;
  const Frame& frame = frames.frame(frame_id);
  const Function& function = frames.function(frames.lines(frame_id).front().function);
  if (frame.address == 0 || is_managed(function.kind) || function.kind == FrameKind::kernel)
    return std::nullopt;
  const Module& module = frames.module(function.module);
  const ModuleFile& file = file_of(function.module);
  const u64 offset = frame.address - module.address_bias;
  // perf does not read a runtime's own table of names.
  if (offset >= file.size || (function.kind != FrameKind::native && !file.has_symbol_table))
    return std::nullopt;

  const u64 start = kFirstModuleAddress + (u64{function.module} << kModuleShift);
  if (mapped_.insert(pair_key(pid, function.module)).second)
    append_mapping(
        out, attribute_,
        {.pid = pid,
         .start = start,
         .length = file.size,
         .file = {std::string(frames.string(module.path)), std::string(frames.string(module.build_id))}});
  return start + offset;
}

u64 ChainBuilder::named_address(u32 key, std::string_view name, FrameKind kind, std::string& out) {
  const u64 start = kFirstNamedAddress + u64{key} * kNamedSize;
  if (!named_[key]) {
    named_[key] = true;
    std::string body;
    append_raw(body, start);
    append_raw(body, kNamedSize);
    append_raw(body, u16{PERF_RECORD_KSYMBOL_TYPE_UNKNOWN});
    append_raw(body, static_cast<u16>(stored_kinds::number_of(kind) << kKsymbolKindShift));
    body.append(name.empty() ? "[unknown]" : name.substr(0, kLongestName)).push_back('\0');
    append_kernel_record(out, attribute_, PERF_RECORD_KSYMBOL, 0, body, {.id = attribute_.ids.front()});
  }
  return start;
}

}  // namespace rootward::perf
