// The labels that a user gave a recording. They are kept among its properties.
#pragma once

#include "model/profile.h"

namespace rootward {

constexpr std::string_view kLabelPrefix = "label.";

using Labels = std::map<std::string, std::string>;

inline Labels labels_of(const Profile& profile) {
  Labels labels;
  for (const auto& [name, value] : profile.properties)
    if (name.starts_with(kLabelPrefix)) labels[name.substr(kLabelPrefix.size())] = value;
  return labels;
}

inline void add_labels(const Labels& labels, Profile& profile) {
  for (const auto& [key, value] : labels) profile.properties[std::string(kLabelPrefix) + key] = value;
}

}  // namespace rootward
