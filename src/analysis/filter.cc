#include "analysis/filter.h"

#include <algorithm>

#include "base/text.h"
#include "formats/text/seconds.h"

namespace rootward {
namespace {

using TimeBound = TimeRange::Bound;

constexpr u64 kHundredPercent = 100'000'000;

std::optional<TimeBound> parse_time_bound(std::string_view text) {
  if (const auto time = parse_seconds(text)) return TimeBound{TimeBound::absolute, *time};
  if (text.ends_with('%')) {
    const auto billionths = parse_seconds(text.substr(0, text.size() - 1));
    if (!billionths || *billionths / 1000 > kHundredPercent) return std::nullopt;
    return TimeBound{TimeBound::percent, *billionths / 1000};
  }
  const auto offset = parse_duration(text.substr(text.starts_with('+') ? 1 : 0));
  return offset ? std::optional(TimeBound{TimeBound::from_start, *offset}) : std::nullopt;
}

template <class Item>
bool is_wanted(const std::vector<Item>& wanted, const Item& item) {
  return wanted.empty() || std::find(wanted.begin(), wanted.end(), item) != wanted.end();
}

}  // namespace

Result<TimeRange> TimeRange::parse(std::string_view text) {
  const Error invalid{"'" + std::string(text) + "' is not a time range",
                      "Give START,END: timestamps in seconds (8123.5,8124), times from the first sample\n"
                      "(2s,2500ms) or shares of the run (10%,20%). Either may be left out."};
  const std::size_t separator = text.find_first_of(",-");
  if (const std::size_t slash = text.find("%/"); slash != text.npos) {
    // "10%/2" is perf's spelling of the second tenth.
    const auto slice = parse_time_bound(text.substr(0, slash + 1));
    const u64 number = parse_unsigned(text.substr(slash + 2)).value_or(0);
    if (!slice || slice->amount == 0 || number == 0 || number > kHundredPercent / slice->amount)
      return invalid;
    return TimeRange{{Bound::percent, slice->amount * (number - 1)},
                     {Bound::percent, slice->amount * number}};
  }
  if (separator == text.npos) return invalid;
  TimeRange range;
  for (const auto& [part, bound] : {std::pair(trim(text.substr(0, separator)), &range.start),
                                    std::pair(trim(text.substr(separator + 1)), &range.end)}) {
    if (part.empty()) continue;
    const auto parsed = parse_time_bound(part);
    if (!parsed) return invalid;
    *bound = *parsed;
  }
  if (range.start.kind == range.end.kind && range.start.amount > range.end.amount)
    return Error{"the range '" + std::string(text) + "' ends before it starts", invalid.remedy};
  return range;
}

bool names_event(std::string_view wanted, const Event& event) {
  const std::string_view name = event.name;
  return name.starts_with(wanted) &&
         (name.size() == wanted.size() || name[wanted.size()] == ':' || name[wanted.size()] == '/');
}

void SampleFilter::add_all(std::span<const Sample> samples) {
  if (!filters_.lets_all_through()) return SampleSink::add_all(samples);
  seen_ += samples.size();
  kept_ += samples.size();
  next_.add_all(samples);
}

void SampleFilter::add(const Sample& sample) {
  ++seen_;
  if (sample.time != 0) first_time_ = first_time_ == 0 ? sample.time : std::min(first_time_, sample.time);
  last_time_ = std::max(last_time_, sample.time + length_of(sample, profile_.events[sample.event]));
  if (!keeps_event(sample.event)) return;
  const auto& range = filters_.time;
  // Clipping a call takes its callees, also those that the other filters leave out.
  if (range && profile_.events[sample.event].kind != EventKind::calls &&
      !(keeps_thread(sample.thread) && keeps_stack(sample)))
    return;
  if (range && (range->start.kind != TimeBound::absolute || range->end.kind != TimeBound::absolute))
    held_.push_back(sample);
  else
    pass_on(sample);
}

void SampleFilter::finish() {
  for (const Sample& sample : std::exchange(held_, {})) pass_on(sample);
}

void SampleFilter::pass_on(Sample sample) {
  if (const auto& range = filters_.time; range && !clipper_)
    clipper_.emplace(profile_, time_of(range->start), time_of(range->end));
  if ((clipper_ && !clipper_->clip(sample)) || !keeps_thread(sample.thread) || !keeps_stack(sample)) return;
  ++kept_;
  next_.add(sample);
}

u64 SampleFilter::time_of(const TimeBound& bound) const {
  if (bound.kind == TimeBound::absolute) return bound.amount;
  if (bound.kind == TimeBound::from_start) return first_time_ + bound.amount;
  const u64 span = last_time_ - first_time_;
  return first_time_ + span / kHundredPercent * bound.amount +
         span % kHundredPercent * bound.amount / kHundredPercent;
}

bool SampleFilter::keeps_thread(ThreadId thread) {
  while (threads_.size() <= thread) {
    const Thread& next = profile_.threads[threads_.size()];
    // perf script prints only the thread's id by default; the main thread's is the process's.
    const i32 pid = next.pid >= 0 ? next.pid : next.tid;
    threads_.push_back(is_wanted<u64>(filters_.pids, pid) && is_wanted<u64>(filters_.tids, next.tid) &&
                       is_wanted(filters_.comms, next.comm));
  }
  return threads_[thread];
}

bool SampleFilter::keeps_event(EventId event) {
  if (filters_.event.empty()) return true;
  const auto is_exact = [&](const Event& each) { return each.name == filters_.event; };
  while (events_.size() <= event) {
    const Event& next = profile_.events[events_.size()];
    events_.push_back(is_exact(next) ||
                      (names_event(filters_.event, next) &&
                       std::none_of(profile_.events.begin(), profile_.events.end(), is_exact)));
  }
  return events_[event];
}

template <class Matches>
u8 SampleFilter::match_bits(Matches matches) const {
  u8 bits = 0;
  for (const Pattern& pattern : filters_.ignore) bits |= matches(pattern) ? 1 : 0;
  for (std::size_t i = 0; i < filters_.focus.size(); ++i) bits |= matches(filters_.focus[i]) ? 2 << i : 0;
  return bits;
}

void SampleFilter::match_new_frames() {
  const FrameTable& frames = profile_.frames;
  for (FunctionId id = function_matches_.size(); id < frames.function_count(); ++id) {
    const Function& function = frames.function(id);
    const FunctionIdentity identity{frames.string(function.name), frames.module_path(id),
                                    frames.string(function.file), frames.string(function.variant)};
    function_matches_.push_back(
        match_bits([&](const Pattern& pattern) { return pattern.matches(identity); }));
  }
  for (FrameId id = frame_matches_.size(); id < frames.frame_count(); ++id) {
    u8 bits = 0;
    for (const SourceLine& line : filters_.inline_frames ? frames.lines(id) : frames.lines(id).first(1))
      bits |= function_matches_[line.function] |
              match_bits([&](const Pattern& pattern) { return pattern.is_file(frames.string(line.file)); });
    frame_matches_.push_back(bits);
  }
}

bool SampleFilter::keeps_stack(const Sample& sample) {
  if (filters_.focus.empty() && filters_.ignore.empty()) return true;
  while (end_matches_.size() < kStackEndCount) {
    const auto end = static_cast<StackEnd>(end_matches_.size());
    const auto is_marker = [end](const Pattern& pattern) {
      return pattern.matches({truncation_marker(end)});
    };
    end_matches_.push_back(is_truncated(end) ? match_bits(is_marker) : 0);
  }
  match_new_frames();
  for (StackId stack = stack_matches_.size(); stack <= sample.stack; ++stack)
    stack_matches_.push_back(stack_matches_[profile_.stacks.parent(stack)] |
                             frame_matches_[profile_.stacks.frame(stack)]);
  const u8 bits = stack_matches_[sample.stack] | end_matches_[static_cast<std::size_t>(sample.end)];
  return bits == (2 << filters_.focus.size()) - 2;
}

}  // namespace rootward
