// The labels of a whole run, and those of one sample.
#pragma once

#include "model/profile.h"

namespace rootward {

// A run's labels are among its properties too, so that a recording with no samples still shows them.
constexpr std::string_view kLabelPrefix = "label.";

constexpr const char* kHostLabel = "host";

// After a merge, each value lists those of the inputs.
Labels labels_of(const Profile& profile);

// Puts `labels` on every sample of `profile`. Call it before any set of labels is interned.
void add_labels(const Labels& labels, Profile& profile);

// The sample's own labels, and its thread's host where that is known and no label names another.
Labels labels_of(const Sample& sample, const Profile& profile);

// The machine on which all of `profile` was recorded; empty if that is unknown, as after a merge.
std::string_view only_host(const Profile& profile);

// Adds `value` to a list such as "a; b", unless it is there. A long list ends in "; ...".
void add_to_value_list(std::string& list, const std::string& value);

}  // namespace rootward
