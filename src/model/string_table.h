// Interned strings.
#pragma once

#include <memory>
#include <vector>

#include "base/hash_map.h"

namespace rootward {

using StringId = u32;

// Ids count up from 0, the empty string. Views stay valid as the table grows.
class StringTable {
 public:
  StringId intern(std::string_view text);
  std::string_view operator[](StringId id) const { return strings_[id]; }
  u32 size() const { return static_cast<u32>(strings_.size()); }

 private:
  std::string_view store(std::string_view text);

  std::vector<std::string_view> strings_{std::string_view("")};
  HashMap<std::string_view, StringId> index_;
  std::vector<std::unique_ptr<char[]>> blocks_;
  std::span<char> free_;
};

}  // namespace rootward
