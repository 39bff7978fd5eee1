#include "model/labels.h"

namespace rootward {

Labels labels_of(const Profile& profile) {
  Labels labels;
  for (const auto& [name, value] : profile.properties)
    if (name.starts_with(kLabelPrefix)) labels[name.substr(kLabelPrefix.size())] = value;
  return labels;
}

void add_labels(const Labels& labels, Profile& profile) {
  for (const auto& [key, value] : labels) profile.properties[std::string(kLabelPrefix) + key] = value;
  profile.labels = LabelTable(labels);
}

Labels labels_of(const Sample& sample, const Profile& profile) {
  Labels labels = profile.labels[sample.labels];
  if (const std::string& host = profile.threads[sample.thread].host; !host.empty())
    labels.emplace(kHostLabel, host);
  return labels;
}

std::string_view only_host(const Profile& profile) {
  const auto host = profile.properties.find("host");
  if (host == profile.properties.end() || profile.properties.contains("merged_files")) return {};
  return host->second;
}

void add_to_value_list(std::string& list, const std::string& value) {
  constexpr std::size_t kLongest = 200;
  if (list.empty())
    list = value;
  else if (!list.ends_with("; ...") && ("; " + list + "; ").find("; " + value + "; ") == std::string::npos)
    list += list.size() < kLongest ? "; " + value : "; ...";
}

}  // namespace rootward
