#include "base/hash_map.h"

#include <array>
#include <random>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace rootward {

KeyHash::KeyHash() {
  static const std::array<u64, 2> secret = [] {
    std::random_device device;
    return std::array{pair_key(device(), device()), pair_key(device(), device()) | 1};
  }();
  seed_ = secret[0];
  odd_ = secret[1];
}

std::size_t KeyHash::operator()(std::string_view text) const {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed_);
}

}  // namespace rootward
