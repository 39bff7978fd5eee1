#include "model/string_table.h"

#include <algorithm>

namespace rootward {

StringId StringTable::intern(std::string_view text) {
  if (text.empty()) return 0;
  if (const StringId* known = index_.find(text)) return *known;
  strings_.push_back(store(text));
  return index_[strings_.back()] = size() - 1;
}

std::string_view StringTable::store(std::string_view text) {
  if (text.size() > free_.size()) {
    const std::size_t block_size = std::max<std::size_t>(text.size(), 1 << 16);
    blocks_.push_back(std::make_unique_for_overwrite<char[]>(block_size));
    free_ = {blocks_.back().get(), block_size};
  }
  const std::string_view stored(free_.data(), text.copy(free_.data(), text.size()));
  free_ = free_.subspan(text.size());
  return stored;
}

}  // namespace rootward
