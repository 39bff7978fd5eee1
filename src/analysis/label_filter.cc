#include "analysis/label_filter.h"

#include <fmt/core.h>

#include "model/labels.h"

namespace rootward {

Result<> add_label_condition(std::string_view text, LabelConditions& conditions) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == text.npos)
    return Error{"'" + std::string(text) + "' is not KEY=VALUE",
                 "Write it as service=api. 'rootward info' lists a profile's labels."};
  conditions[std::string(text.substr(0, equals))].emplace(text.substr(equals + 1));
  return {};
}

void LabelFilter::add(const Sample& sample) {
  if (!conditions_.empty()) {
    const auto [verdict, is_new] = verdicts_.insert(
        {sample.labels, sample.thread, static_cast<u32>(sample.end), u32{sample.flags} & Sample::joined});
    if (is_new) *verdict = matches(sample);
    if (!*verdict) return;
  }
  ++kept_;
  next_.add(sample);
}

void LabelFilter::add_all(std::span<const Sample> samples) {
  if (!conditions_.empty()) return SampleSink::add_all(samples);
  kept_ += samples.size();
  next_.add_all(samples);
}

bool LabelFilter::matches(const Sample& sample) {
  const Thread& thread = profile_.threads[sample.thread];
  const bool is_joined = sample.end == StackEnd::root && (sample.flags & Sample::joined) != 0;
  Labels labels = labels_of(sample, profile_);
  labels.emplace(kHostLabel, only_host(profile_));
  labels.emplace("comm", thread.comm);
  labels.emplace("stack", is_joined ? "joined" : describe(sample.end).name);
  if (thread.pid >= 0) labels.emplace("pid", std::to_string(thread.pid));
  if (thread.tid >= 0) labels.emplace("tid", std::to_string(thread.tid));
  bool has_all = true;
  for (const auto& [key, wanted] : conditions_) {
    const std::string& value = labels[key];
    std::string& seen = values_seen_[key];
    if (!value.empty()) add_to_value_list(seen, value);
    has_all = has_all && wanted.contains(value);
  }
  return has_all;
}

std::string LabelFilter::describe_values_seen() const {
  std::string text;
  for (const auto& [key, values] : values_seen_)
    text += values.empty() ? fmt::format(" None has the label '{}'.", key)
                           : fmt::format(" Their values of '{}' are: {}.", key, values);
  return text;
}

}  // namespace rootward
