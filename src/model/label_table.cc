#include "model/label_table.h"

namespace rootward {

LabelSetId LabelTable::intern(const Labels& labels) {
  const auto add = [this](StringTable& table, std::string_view text) {
    constexpr u64 kBytesOfEntry = 64;
    const u32 size = table.size();
    const StringId id = table.intern(text);
    if (id == size) memory_ += kBytesOfEntry + text.size();
    return id;
  };
  std::string ids;
  for (const auto& [key, value] : labels) {
    append_raw(ids, add(strings_, key));
    append_raw(ids, add(strings_, value));
  }
  return add(sets_, ids);
}

Labels LabelTable::operator[](LabelSetId id) const {
  Labels labels = common_;
  for (std::string_view ids = sets_[id]; !ids.empty(); ids.remove_prefix(2 * sizeof(StringId)))
    labels[std::string(strings_[load<StringId>(ids.data())])] =
        strings_[load<StringId>(ids.data() + sizeof(StringId))];
  return labels;
}

}  // namespace rootward
