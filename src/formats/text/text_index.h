// Remembers what pieces of text were parsed to, so that each distinct one is parsed once.
#pragma once

#include "formats/expansion.h"

namespace rootward::text {

// Numbers distinct texts from 0.
class TextIndex {
 public:
  explicit TextIndex(Expansion& expansion) : expansion_(expansion) {}

  // The number of `text`, which is not empty, and whether it is new.
  std::pair<u32, bool> insert(std::string_view text) {
    const u32 known = texts_.size();
    const StringId id = texts_.intern(text);
    if (id == known) expansion_.keep(text.size() + kBytesBesideText);
    return {id - 1, id == known};
  }

  std::string_view operator[](u32 number) const { return texts_[number + 1]; }

 private:
  static constexpr std::size_t kBytesBesideText = 128;

  Expansion& expansion_;
  StringTable texts_;
};

}  // namespace rootward::text
