// Keeps a table of labels from growing without end, as it would for a program that labels each request.
#pragma once

#include <unordered_set>

#include "model/profile.h"

namespace rootward {

// Only the waits of parked tasks have it, so that they can be left out. Its value is their kind.
constexpr const char* kParkedLabel = "parked";

// All labels are kept until the table is large. Then the keys with very many values, such as a request's id,
// have their values replaced, so that those with few, such as an endpoint, can still be told apart.
class LabelLimit {
 public:
  static constexpr u64 kLargeTable = 16 << 20;
  static constexpr std::size_t kManyValues = 1000;
  static constexpr const char* kReplacement = "[too many]";

  // To be used with one table, for as long as that has the same ids.
  LabelSetId intern(const Labels& labels, LabelTable& table);

  // For the user, once a value has been replaced; else null.
  const char* note() const;

 private:
  std::map<std::string, std::unordered_set<std::size_t>> values_;  // By key: the hashes of its first ones.
  bool has_replaced_ = false;
};

}  // namespace rootward
