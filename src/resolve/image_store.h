// What has been worked out about each mapped file, once for all the processes that map it.
#pragma once

#include <unordered_map>

#include "runtimes/list.h"
#include "unwind/unwind_table.h"

namespace rootward {

class Image {
 public:
  explicit Image(std::shared_ptr<Binary> file) : binary(std::move(file)) {}

  // Null if the binary is missing.
  const UnwindTable* table();

  // The runtimes in the file. Only the first call looks for them. For one thread at a time.
  std::span<const std::unique_ptr<RuntimeImage>> runtimes(const RuntimeList& known);

  const std::shared_ptr<Binary> binary;
  std::mutex mutex;  // For the next two.
  RuleCache rules;
  HashMap<u64, FrameId> frames;  // By code_key() of the linked address.

 private:
  friend class ImageStore;

  std::optional<std::shared_ptr<Image>> unpacked_;
  std::once_flag has_table_;
  std::optional<UnwindTable> table_;
  std::optional<std::vector<std::unique_ptr<RuntimeImage>>> runtimes_;
};

// Files are told apart as BinaryStore does it: by build id, and for running processes, which can forge
// that, by inode too.
class ImageStore {
 public:
  explicit ImageStore(const BinarySearch& search) : binaries_(search) {}

  // The walking threads may call these three at the same time.
  std::shared_ptr<Image> image_of(const MappingEvent& mapping);

  // For a file that exists only in memory, as in BinaryStore::adopt().
  std::shared_ptr<Image> image_of(std::unique_ptr<ElfFile> file, const MappingEvent& source);

  // The program that is packed in another, or null. `source` is a mapping of the latter.
  std::shared_ptr<Image> unpacked(Image& packed, const MappingEvent& source);

  // To be held by a walking thread that looks for the runtimes in an image.
  std::recursive_mutex mutex;

  // Lets go of those that nothing has mapped since the last time.
  void release_idle_images();
  bool contains(const Binary& binary) const { return images_.contains(&binary); }

 private:
  struct Entry {
    std::shared_ptr<Image> image;
    bool was_mapped = true;  // Since the last release_idle_images().
  };

  std::shared_ptr<Image> image_for(const std::shared_ptr<Binary>& binary);

  BinaryStore binaries_;
  std::unordered_map<const Binary*, Entry> images_;
  std::size_t next_release_ = kIdleBinariesKept;
};

}  // namespace rootward
