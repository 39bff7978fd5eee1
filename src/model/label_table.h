// Interned sets of labels, such as {service=api, zone=b}.
#pragma once

#include <map>
#include <optional>

#include "model/string_table.h"

namespace rootward {

using Labels = std::map<std::string, std::string>;
using LabelSetId = u32;

// Ids count up from 0, the set that has only the common labels.
class LabelTable {
 public:
  LabelTable() = default;

  // Every set has the `common` labels too, except where it has their keys itself.
  explicit LabelTable(Labels common) : common_(std::move(common)) {}

  LabelSetId intern(const Labels& labels);
  Labels operator[](LabelSetId id) const;
  u32 size() const { return sets_.size(); }

  // About how many bytes the sets take.
  u64 memory() const { return memory_; }

 private:
  Labels common_;
  StringTable strings_;
  StringTable sets_;  // Each is the ids of its keys and values in `strings_`, as bytes.
  u64 memory_ = 0;
};

}  // namespace rootward
