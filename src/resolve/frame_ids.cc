#include "resolve/frame_ids.h"

#include "unwind/unwind_table.h"

namespace rootward {
namespace {

// Every field, in a form that no other description has.
std::string key_of(const FrameDescription& frame) {
  constexpr std::size_t kUsualSize = 256;
  std::string key;
  key.reserve(kUsualSize);
  const auto add_text = [&key](const std::string& text) {
    append_raw(key, static_cast<u32>(text.size()));
    key += text;
  };
  append_raw(key, std::array<u64, 3>{frame.address, frame.address_bias, frame.offset});
  append_raw(key, frame.kind);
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
  const std::lock_guard lock(mutex_);
  const auto* description = std::get_if<FrameDescription>(&frame);
  if (description == nullptr) return next_id(std::move(frame));
  const auto [known, is_new] = described_frames_.insert(key_of(*description));
  if (is_new) *known = next_id(std::move(frame));
  return *known;
}

FrameId FrameIds::next_id(PendingFrame frame) {
  if (!free_.empty()) {
    const FrameId id = free_.back();
    free_.pop_back();
    kept_[id] = std::move(frame);
    return id;
  }
  if (keeps_frames_)
    kept_.emplace_back(std::move(frame));
  else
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
  const std::lock_guard lock(mutex_);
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

std::vector<FrameId> FrameIds::free_unused(const std::vector<bool>& held,
                                           const std::function<bool(const Binary&)>& is_in_use) {
  std::vector<FrameId> freed;
  for (FrameId id = 0; id < size(); ++id) {
    std::optional<PendingFrame>& frame = kept_[id];
    if (held[id] || !frame || std::holds_alternative<KernelFrame>(*frame)) continue;
    if (const auto* in_binary = std::get_if<BinaryFrame>(&*frame);
        in_binary != nullptr && is_in_use(*in_binary->binary))
      continue;
    if (const auto* description = std::get_if<FrameDescription>(&*frame))
      described_frames_.erase(key_of(*description));
    frame.reset();
    freed.push_back(id);
  }
  unknown_frames_.clear();
  free_.insert(free_.end(), freed.begin(), freed.end());
  return freed;
}

}  // namespace rootward
