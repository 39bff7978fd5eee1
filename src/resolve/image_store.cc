#include "resolve/image_store.h"

#include "binary/upx.h"

namespace rootward {

const UnwindTable* Image::table() {
  std::call_once(has_table_, [this] {
    if (binary->elf() != nullptr) table_.emplace(*binary);
  });
  return table_ ? &*table_ : nullptr;
}

std::span<const std::unique_ptr<RuntimeImage>> Image::runtimes(const RuntimeList& known) {
  if (!runtimes_) runtimes_ = recognise_runtimes(known, *binary);
  return *runtimes_;
}

std::shared_ptr<Image> ImageStore::image_of(const MappingEvent& mapping) {
  const std::lock_guard lock(mutex);
  if (images_.size() >= next_release_) release_idle_images();
  return image_for(binaries_.get(mapping));
}

std::shared_ptr<Image> ImageStore::image_of(std::unique_ptr<ElfFile> file, const MappingEvent& source) {
  const std::lock_guard lock(mutex);
  return image_for(binaries_.adopt(std::move(file), source));
}

std::shared_ptr<Image> ImageStore::unpacked(Image& packed, const MappingEvent& source) {
  const std::lock_guard lock(mutex);
  if (!packed.unpacked_) {
    auto file = packed.binary->elf() != nullptr ? unpack_upx(*packed.binary->elf()) : nullptr;
    packed.unpacked_ = file ? image_of(std::move(file), source) : nullptr;
  }
  return *packed.unpacked_;
}

std::shared_ptr<Image> ImageStore::image_for(const std::shared_ptr<Binary>& binary) {
  Entry& entry = images_[binary.get()];
  if (!entry.image) entry.image = std::make_shared<Image>(binary);
  entry.was_mapped = true;
  return entry.image;
}

// An image that is mapped again and again, like a compiler's in a build, stays.
void ImageStore::release_idle_images() {
  for (auto entry = images_.begin(); entry != images_.end();) {
    const bool is_idle =
        !std::exchange(entry->second.was_mapped, false) && entry->second.image.use_count() == 1;
    entry = is_idle ? images_.erase(entry) : std::next(entry);
  }
  binaries_.forget_all_but([this](const Binary& binary) { return images_.contains(&binary); });
  next_release_ = images_.size() + kIdleBinariesKept;
}

}  // namespace rootward
