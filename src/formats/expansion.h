// Limits the memory that an input expands to in proportion to its stored size, however it was compressed.
#pragma once

#include "base/limits.h"
#include "model/profile.h"
#include "os/input_stream.h"

namespace rootward {

// Many samples may refer to one set of labels, so a reader keeps each set small.
constexpr std::size_t kMostLabels = 256;
constexpr std::size_t kLongestLabelValue = 4 * limits::kKiB;

// Each member that counts throws limits::Exceeded once there is too much.
class Expansion {
 public:
  // Both must outlive this.
  explicit Expansion(const InputStream* input, const Profile* profile = nullptr)
      : input_(input), profile_(profile) {}

  // For files that are read without an InputStream.
  void add_stored(u64 bytes) { stored_ += bytes; }
  void watch(const Profile& profile) { profile_ = &profile; }

  // Counts what the profile's tables have gained. Quick enough to call for every sample.
  void check() {
    if (profile_ != nullptr && entries() != entries_counted_) count_tables();
  }

  // Counts memory that the reader keeps beside the profile.
  void keep(u64 bytes) {
    kept_ += bytes;
    if (kept_ > most_kept_) [[unlikely]]
      raise_or_refuse();
  }
  void release(u64 bytes) { kept_ -= bytes; }

  // Counts a decompressor's output, kept or not.
  void unpack(u64 bytes);

  // As input.peek(), for a size that the input has chosen.
  Bytes peek(InputStream& input, u64 size);

 private:
  u64 stored() const { return stored_ + (input_ != nullptr ? input_->stored_size() : 0); }
  u64 entries() const {
    const FrameTable& frames = profile_->frames;
    return u64{profile_->stacks.size()} + frames.frame_count() + frames.string_count() +
           profile_->threads.size() + profile_->labels.size();
  }
  void count_tables();
  void raise_or_refuse();

  const InputStream* input_;
  const Profile* profile_;
  u64 stored_ = 0;
  u64 kept_ = 0;
  u64 most_kept_ = limits::kBaseExpansion;
  u64 unpacked_ = 0;

  // How far each table has been counted.
  u64 entries_counted_ = 0;
  u32 stacks_ = 1;
  u32 frames_ = 0;
  u32 functions_ = 0;
  u32 modules_ = 0;
  u32 strings_ = 0;
  u32 threads_ = 0;
  u64 label_bytes_ = 0;
  bool has_wide_frames_ = false;
};

}  // namespace rootward
