#include "model/label_limit.h"

namespace rootward {

LabelSetId LabelLimit::intern(const Labels& labels, LabelTable& table) {
  constexpr std::size_t kMostKeys = 256;
  // Few values can still have very many combinations, and there may be no end to the keys.
  if (table.memory() >= 2 * kLargeTable) {
    has_replaced_ = true;
    Labels least{{"labels", kReplacement}};
    const auto kind = labels.find(kParkedLabel);
    if (kind != labels.end() && values_[kParkedLabel].contains(std::hash<std::string>{}(kind->second)))
      least.insert(*kind);
    return table.intern(least);
  }
  std::optional<Labels> fewer;
  for (const auto& [key, value] : labels) {
    if (values_.size() == kMostKeys && !values_.contains(key)) continue;
    std::unordered_set<std::size_t>& known = values_[key];
    if (known.size() < kManyValues) {
      known.insert(std::hash<std::string>{}(value));
    } else if (table.memory() >= kLargeTable) {
      if (!fewer) fewer = labels;
      (*fewer)[key] = kReplacement;
    }
  }
  has_replaced_ |= fewer.has_value();
  return table.intern(fewer ? *fewer : labels);
}

const char* LabelLimit::note() const {
  return has_replaced_ ? "The program set too many different labels to keep, so some later samples have the "
                         "value \"[too many]\". With --rotate, each file has room of its own."
                       : nullptr;
}

}  // namespace rootward
