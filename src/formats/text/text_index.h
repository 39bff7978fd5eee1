// Remembers what pieces of text were parsed to, so that each distinct one is parsed once.
#pragma once

#include <string>

#include "base/hash_map.h"
#include "formats/expansion.h"

namespace rootward::text {

// Numbers distinct texts from 0.
class TextIndex {
 public:
  explicit TextIndex(Expansion& expansion) : expansion_(expansion) {}

  // The number of `text`, and whether it is new.
  std::pair<u32, bool> insert(std::string_view text) {
    for (u64 hash = hash_(text);; ++hash) {
      const auto [number, is_new] = index_.insert(hash);
      if (is_new) {
        *number = size();
        expansion_.keep(2 * text.size() + kBytesBesideText);  // Twice, since the string doubles.
        bytes_ += text;
        starts_.push_back(bytes_.size());
        return {*number, true};
      }
      if ((*this)[*number] == text) return {*number, false};
    }
  }

  // Valid until the next insert().
  std::string_view operator[](u32 number) const {
    return {bytes_.data() + starts_[number], starts_[number + 1] - starts_[number]};
  }

  u32 size() const { return static_cast<u32>(starts_.size() - 1); }

 private:
  static constexpr std::size_t kBytesBesideText = 64;

  Expansion& expansion_;
  KeyHash hash_;
  HashMap<u64, u32> index_;  // By hash; a collision takes the next free hash value.
  std::string bytes_;
  std::vector<std::size_t> starts_{0};
};

}  // namespace rootward::text
