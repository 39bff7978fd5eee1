#include "resolve/frame_ids.h"

#include "unwind/unwind_table.h"

namespace rootward {
namespace {

// Every field, in a form that no other description has.
std::string key_of(const FrameDescription& frame) {
  std::string key;
  const auto add_text = [&key](const std::string& text) {
    append_raw(key, static_cast<u32>(text.size()));
    key += text;
  };
  append_raw(key, std::array<u64, 3>{frame.address, frame.address_bias,
                                     pair_key(frame.offset, static_cast<u32>(frame.kind))});
  add_text(frame.module_path);
  add_text(frame.build_id);
  for (const FrameDescription::Line& line : frame.lines) {
    append_raw(key, pair_key(line.line, line.defined_in ? 1 : 0));
    add_text(line.function);
    add_text(line.file);
    add_text(line.variant);
    if (line.defined_in) add_text(*line.defined_in);
  }
  return key;
}

}  // namespace

FrameId FrameIds::add(PendingFrame frame) {
  if (const auto* description = std::get_if<FrameDescription>(&frame)) {
    const auto [known, is_new] = described_frames_.insert(key_of(*description));
    if (!is_new) return *known;
    *known = next_frame_;
  }
  if (keeps_frames) kept_frames_.push_back(frame);
  pending.push_back(std::move(frame));
  return next_frame_++;
}

FrameId FrameIds::kernel_frame(u64 address, bool is_return) {
  const auto [frame, is_new] = kernel_frames_.insert(code_key(address, is_return));
  if (is_new) {
    const std::optional<FrameId> named = frame_named_by_source(kKernelPid, nullptr, address, is_return);
    *frame = named ? *named : add(KernelFrame{address, is_return});
  }
  return *frame;
}

FrameId FrameIds::unknown_frame(i32 pid, const MappingEvent* mapping, u64 address, bool is_return) {
  // A source's names hold for one process only.
  const u64 owner = pair_key(source_namer ? pid : 0, mapping != nullptr ? 1 : 0);
  const auto [frame, is_new] = unknown_frames_.insert({address, owner});
  if (!is_new) return *frame;
  if (const auto named = frame_named_by_source(pid, mapping, address, is_return)) return *frame = *named;
  if (mapping == nullptr) return *frame = add(FrameDescription{.address = address});
  return *frame = add(FrameDescription{.kind = FrameKind::jit, .module_path = "//anon", .address = address});
}

std::optional<FrameId> FrameIds::frame_named_by_source(i32 pid, const MappingEvent* mapping, u64 address,
                                                       bool is_return) {
  std::optional<FrameDescription> named =
      source_namer ? source_namer(pid, mapping, address, is_return) : std::nullopt;
  return named ? std::optional(add(std::move(*named))) : std::nullopt;
}

std::vector<PendingFrame> FrameIds::forget() {
  kernel_frames_.clear();
  unknown_frames_.clear();
  described_frames_.clear();
  next_frame_ = 0;
  return std::exchange(kept_frames_, {});
}

}  // namespace rootward
