#include "resolve/machine.h"

#include <array>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace rootward {
namespace {

XXH128_hash_t hash_of(const FrameDescription& frame) {
  std::string bytes;
  const auto add = [&bytes](const std::string& text, u64 number) {
    append_raw(bytes, std::array<u64, 2>{text.size(), number});
    bytes += text;
  };
  add(frame.module_path, frame.address);
  add(frame.build_id, frame.address_bias);
  add("", pair_key(frame.offset, static_cast<u32>(frame.kind)));
  for (const FrameDescription::Line& line : frame.lines) {
    add(line.function, line.line);
    add(line.file, 0);
  }
  return XXH3_128bits(bytes.data(), bytes.size());
}

}  // namespace

UnwindTable* Image::table() {
  if (!loaded_table && binary->elf() != nullptr) loaded_table = std::make_unique<UnwindTable>(*binary);
  return loaded_table.get();
}

Machine::Machine(const BinarySearch& search, Profile& profile)
    : search(search), profile(profile), binaries_(search), next_frame_(profile.frames.frame_count()) {}

std::shared_ptr<Image> Machine::image_of(const MappingEvent& mapping) {
  if (images_.size() >= next_release_) release_idle_images();
  const std::shared_ptr<Binary> binary = binaries_.get(mapping);
  std::shared_ptr<Image>& image = images_[binary.get()];
  if (!image) image = std::make_shared<Image>(Image{binary});
  image->was_mapped = true;
  return image;
}

// An image that is mapped again and again, like a compiler's in a build, stays.
void Machine::release_idle_images() {
  std::erase_if(images_, [](const auto& entry) {
    return !std::exchange(entry.second->was_mapped, false) && entry.second.use_count() == 1;
  });
  binaries_.forget_all_but([this](const Binary& binary) { return images_.contains(&binary); });
  next_release_ = images_.size() + kIdleBinariesKept;
}

std::vector<PendingFrame> Machine::forget_frames() {
  release_idle_images();
  for (auto& [binary, image] : images_) image->frames.clear();
  kernel_frames_.clear();
  unknown_frames_.clear();
  described_frames_.clear();
  next_frame_ = 0;
  return std::exchange(kept_frames_, {});
}

FrameId Machine::add_frame(PendingFrame frame) {
  if (const auto* description = std::get_if<FrameDescription>(&frame)) {
    const XXH128_hash_t hash = hash_of(*description);
    const auto [known, is_new] = described_frames_.insert(hash.low64);
    if (!is_new && known->check == hash.high64) return known->frame;
    *known = {hash.high64, next_frame_};
  }
  if (keeps_frames) kept_frames_.push_back(frame);
  pending_frames.push_back(std::move(frame));
  return next_frame_++;
}

FrameId Machine::kernel_frame(u64 address, bool is_return) {
  const auto [frame, is_new] = kernel_frames_.insert(code_key(address, is_return));
  if (is_new) {
    const std::optional<FrameId> named = frame_named_by_source(kKernelPid, nullptr, address, is_return);
    *frame = named ? *named : add_frame(KernelFrame{address, is_return});
  }
  return *frame;
}

FrameId Machine::unknown_frame(i32 pid, const MappingEvent* mapping, u64 address, bool is_return) {
  // A source's names hold for one process only.
  const u64 owner = source_namer ? static_cast<u64>(pid) * 0x9e3779b97f4a7c15ULL : 0;
  const auto [frame, is_new] = unknown_frames_.insert(code_key(address, mapping == nullptr) ^ owner);
  if (!is_new) return *frame;
  if (const auto named = frame_named_by_source(pid, mapping, address, is_return)) return *frame = *named;
  if (mapping == nullptr) return *frame = add_frame(FrameDescription{.address = address});
  return *frame =
             add_frame(FrameDescription{.kind = FrameKind::jit, .module_path = "//anon", .address = address});
}

std::optional<FrameId> Machine::frame_named_by_source(i32 pid, const MappingEvent* mapping, u64 address,
                                                      bool is_return) {
  std::optional<FrameDescription> named =
      source_namer ? source_namer(pid, mapping, address, is_return) : std::nullopt;
  return named ? std::optional(add_frame(std::move(*named))) : std::nullopt;
}

}  // namespace rootward
