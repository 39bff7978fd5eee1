#include "formats/recording/tables.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "formats/foreign_frames.h"
#include "formats/recording/chunk.h"
#include "formats/stored_kinds.h"
#include "model/labels.h"

namespace rootward::recording {
namespace {

constexpr const char* kDamaged = "[damaged]";

// No sum of such counts becomes infinite.
constexpr double kLargestCount = 1e20;

std::string_view read_text(ByteReader& in) { return as_text(in.take(in.uleb())); }

// A number that must be below `limit`; 0, and a failed reader, otherwise.
[[gnu::always_inline]] inline u64 read_below(ByteReader& in, u64 limit) {
  const u64 number = in.uleb();
  if (number >= limit) in.fail();
  return in.ok() ? number : 0;
}

// These nearly always take one byte each, which a single test can tell.
template <std::size_t kCount>
[[gnu::always_inline]] inline std::array<u64, kCount> read_small_numbers(ByteReader& in) {
  constexpr u64 kContinuations = u64{0x8080808080808080} >> (64 - 8 * kCount);
  const u64 word = in.remaining() >= sizeof(u64) ? load<u64>(in.rest().data()) : ~u64{0};
  const bool are_small = (word & kContinuations) == 0;
  std::array<u64, kCount> numbers;
#pragma GCC unroll 8
  for (std::size_t at = 0; at < kCount; ++at) numbers[at] = are_small ? word >> 8 * at & 0x7f : in.uleb();
  if (are_small) in.skip(kCount);
  return numbers;
}

// The lengths of these numbers cannot be predicted, so the usual ones are read without a branch on it.
[[gnu::always_inline]] inline u64 read_difference(ByteReader& in) {
  const u32 word = in.remaining() >= sizeof(u32) ? load<u32>(in.rest().data()) : ~u32{0};
  const u32 ends = ~word & 0x80808080;
  if (ends == 0) [[unlikely]]
    return unzigzag(in.uleb());
  in.skip(std::countr_zero(ends) / 8 + 1);
  const u32 bytes = word & (ends ^ (ends - 1));
  return unzigzag((bytes & 0x7f) | (bytes >> 1 & 0x7f << 7) | (bytes >> 2 & 0x7f << 14) |
                  (bytes >> 3 & 0x7f << 21));
}

// A later release may have added values.
template <class Enum>
Enum read_enum(ByteReader& in, Enum last, Enum if_unknown) {
  const u64 number = in.uleb();
  return number <= static_cast<u64>(last) ? static_cast<Enum>(number) : if_unknown;
}

FrameKind read_kind_of_version_1(ByteReader& in) {
  return stored_kinds::kByNumber[read_below(in, stored_kinds::kByNumber.size())];
}

}  // namespace

Tables::Tables(u32 version, Profile& profile, SampleSink& sink, Expansion& expansion)
    : version_(version),
      profile_(profile),
      sink_(sink),
      expansion_(expansion),
      function_files_(profile.frames) {
  strings_.add(0);
  modules_.add(0);
  stacks_.add(false);
}

template <class ReadEntry>
void Tables::read_entries(ByteReader& in, ReadEntry read_entry) {
  constexpr u64 kCountedAtOnce = 256;
  // Each entry takes a byte at least.
  for (u64 left = read_below(in, in.remaining()); left > 0 && in.ok(); --left) {
    read_entry();
    if (left % kCountedAtOnce == 1) expansion_.check();
  }
}

StringId Tables::string(u64 id) {
  return strings_.find_or(id, [&] { return profile_.frames.intern_string(kDamaged); });
}

StringId Tables::read_string(ByteReader& in) { return string(read_below(in, strings_.size())); }

Function Tables::lost_function() { return {profile_.frames.intern_string(kDamaged)}; }

FrameId Tables::lost_frame() {
  const SourceLine line{profile_.frames.intern_function(lost_function())};
  if (!lost_frame_) lost_frame_ = profile_.frames.add_frame(0, 0, {&line, 1});
  return *lost_frame_;
}

void Tables::read_definitions(ByteReader& in) {
  read_names(in);
  read_functions(in);
  read_frames(in);
  read_stacks(in);
  if (version_ > 1) read_label_sets(in);
}

void Tables::read_names(ByteReader& in) {
  // An entry that repeats another adds nothing to the profile, but still takes an id.
  const auto add = [&](IdTable<u32>& table, u32 id) {
    expansion_.keep(2 * sizeof id);
    table.add(id);
  };
  FrameTable& frames = profile_.frames;
  read_entries(in, [&] { add(strings_, frames.intern_string(read_text(in))); });
  read_entries(in, [&] {
    const StringId path = read_string(in);
    const StringId build_id = strings_.find_or(read_below(in, strings_.size()), [] { return 0; });
    add(modules_, frames.intern_module({path, build_id, in.uleb()}));
  });
}

void Tables::read_functions(ByteReader& in) {
  FrameTable& frames = profile_.frames;
  u32 name = 0;
  read_entries(in, [&] {
    name += static_cast<u32>(unzigzag(in.uleb()));
    if (name >= strings_.size()) return in.fail();
    Function function{string(name)};
    function.module = modules_.find_or(read_below(in, modules_.size()), [&] {
      return frames.intern_module({frames.intern_string(kDamaged)});
    });
    if (version_ == 1) {
      function.kind = read_kind_of_version_1(in);
    } else {
      function.file = read_string(in);
      function.variant = read_string(in);
      const bool is_managed = in.uleb() != 0;
      function.kind = frame_kind_named(read_text(in), is_managed);
    }
    expansion_.keep(2 * (sizeof function + sizeof function_ids_[0]));
    functions_.add(function);
    function_ids_.emplace_back();
  });
}

SourceLine Tables::read_line(ByteReader& in, u64 function_start) {
  const std::optional<u64> index = functions_.index_of(read_below(in, functions_.size()));
  const Function function = index ? functions_.at(*index) : lost_function();
  const StringId file = read_string(in);
  const auto line = static_cast<u32>(in.uleb());
  if (version_ == 1) return {function_files_.intern(function, file, function_start), file, line};
  if (!index) return {profile_.frames.intern_function(function), file, line};
  std::optional<FunctionId>& id = function_ids_[*index];
  if (!id) id = profile_.frames.intern_function(function);
  return {*id, file, line};
}

void Tables::read_frames(ByteReader& in) {
  std::vector<SourceLine> lines;
  read_entries(in, [&] {
    const auto offset = static_cast<u32>(in.uleb());
    const u64 address = in.uleb() + offset;
    const u64 count = read_below(in, in.remaining());
    // They are in memory twice for a moment.
    expansion_.keep(2 * count * sizeof(SourceLine));
    for (lines.clear(); lines.size() < count && in.ok();)
      lines.push_back(read_line(in, lines.empty() ? address - offset : 0));
    expansion_.release(2 * count * sizeof(SourceLine));
    if (lines.empty()) in.fail();
    if (in.ok()) frames_.add(profile_.frames.add_frame(address, offset, lines));
    expansion_.check();
  });
}

void Tables::read_stacks(ByteReader& in) {
  read_entries(in, [&] {
    // The last id is left for the placeholder.
    if (events_.size() >= std::numeric_limits<EventId>::max()) return in.fail();
    const std::string_view name = read_text(in);
    expansion_.keep(name.size());
    events_.add(static_cast<EventId>(profile_.events.size()));
    profile_.events.push_back({std::string(name), read_enum(in, EventKind::calls, EventKind::traced),
                               read_enum(in, Unit::bytes, Unit::count)});
  });
  read_entries(in, [&] {
    const auto pid = static_cast<i32>(unzigzag(in.uleb()));
    const auto tid = static_cast<i32>(unzigzag(in.uleb()));
    expansion_.keep(2 * sizeof(ThreadId));
    const std::string_view comm = read_text(in);
    threads_.add(profile_.threads.intern(pid, tid, comm, version_ > 1 ? read_text(in) : ""));
  });
  read_entries(in, [&] {
    const u64 distance = read_below(in, stacks_.size() + 1);
    const u64 frame = read_below(in, frames_.size());
    if (distance == 0 || !in.ok()) return in.fail();
    const std::optional<u64> parent = stacks_.index_of(stacks_.size() - distance);
    profile_.stacks.append(parent.value_or(kEmptyStack),
                           frames_.find_or(frame, [&] { return lost_frame(); }));
    stacks_.add(!parent || stacks_.at(*parent));
  });
}

void Tables::read_label_sets(ByteReader& in) {
  read_entries(in, [&] {
    Labels labels;
    for (u64 left = read_below(in, in.remaining() + 1); left > 0 && in.ok(); --left) {
      const std::string key(read_text(in).substr(0, limits::kLongestLabel));
      const std::string_view value = read_text(in);
      has_cut_labels_ |= labels.size() == kMostLabels || value.size() > kLongestLabelValue;
      if (labels.size() < kMostLabels) labels[key] = value.substr(0, kLongestLabelValue);
    }
    expansion_.keep(2 * sizeof(LabelSetId));
    label_sets_.add(profile_.labels.intern(labels));
  });
}

void Tables::take_labels_from_facts() {
  if (version_ > 1) return;
  Labels labels = labels_of(profile_);
  // Where the inputs of a merge differed, nothing tells which sample is whose.
  if (profile_.properties.contains("merged_files"))
    std::erase_if(labels, [](const auto& label) { return label.second.find("; ") != std::string::npos; });
  labels_of_run_ = profile_.labels.intern(labels);
}

void Tables::skip_to_sizes(ByteReader& in) {
  const auto skip = [&in](auto& table) {
    const u64 size = read_below(in, std::numeric_limits<u32>::max());
    if (size < table.size()) in.fail();
    table.skip_to(size);
  };
  expansion_.keep(sizeof(Tables));
  skip(strings_);
  skip(modules_);
  skip(functions_);
  skip(frames_);
  skip(events_);
  skip(threads_);
  skip(stacks_);
  if (version_ > 1) skip(label_sets_);
}

// From the file's ids, of which the sample has the stack's, to the profile's.
[[gnu::always_inline]] inline void Tables::translate_ids(Sample& sample, u64 event, u64 thread, u64 labels) {
  sample.labels = label_sets_.find_or(labels, [&] { return labels_of_run_; });
  sample.event = events_.find_or(event, [&] {
    if (!lost_event_) lost_event_ = profile_.intern_event({kDamaged});
    return *lost_event_;
  });
  sample.thread = threads_.find_or(thread, [&] { return profile_.threads.intern(-1, -1, kDamaged); });
  const std::optional<u64> stack = stacks_.index_of(sample.stack);
  sample.stack = stack.value_or(kEmptyStack);
  if (!stack || (stacks_.has_gaps() && stacks_.at(*stack))) [[unlikely]] {
    sample.end = StackEnd::corrupt;
    ++damaged_samples_;
  }
}

void Tables::read_samples(ByteReader& chunk, bool lacks_definitions) {
  const auto bound = [&](u64 size) { return lacks_definitions ? ~u64{0} : size; };
  const u64 event_bound = bound(events_.size());
  const u64 thread_bound = bound(threads_.size());
  const u64 stack_bound = bound(stacks_.size());
  // A copy can stay in registers, since no store to a sample can change it.
  ByteReader in = chunk;
  std::array<Sample, 256> batch;
  u64 value = 0;
  u64 time = 0;
  StackId stack = kEmptyStack;
  while (!in.at_end()) {
    std::size_t count = 0;
    for (; count < batch.size() && !in.at_end(); ++count) {
      Sample& sample = batch[count];
      const auto [flags, end, event, thread, cpu, value_change] = read_small_numbers<6>(in);
      sample.flags = flags & (kHasCount - 1);
      sample.end = stack_end_numbered(end);
      sample.cpu = cpu - 1;
      sample.value = static_cast<i64>(value += unzigzag(value_change));
      sample.time = time += read_difference(in);
      sample.stack = stack += static_cast<StackId>(read_difference(in));
      sample.count = (flags & kHasCount) != 0 ? std::bit_cast<double>(in.read<u64>()) : 1;
      sample.duration = (flags & kHasDuration) != 0 ? in.uleb() : 0;
      const u64 labels = (flags & kHasLabels) != 0 ? read_below(in, bound(label_sets_.size())) : 0;
      if (!in.ok() || event >= event_bound || thread >= thread_bound || stack >= stack_bound ||
          !(std::abs(sample.count) < kLargestCount)) {
        in.fail();
        break;
      }
      translate_ids(sample, event, thread, labels);
    }
    sink_.add_all({batch.data(), count});
  }
  chunk = in;
}

bool Tables::read_facts(ByteReader& in) {
  u64 kept = 0;
  const auto next_text = [&] {
    const std::string_view text = read_text(in);
    kept += 2 * sizeof(std::string) + text.size();
    expansion_.keep(2 * sizeof(std::string) + text.size());
    return std::string(text);
  };
  const bool is_complete = in.uleb() != 0;
  profile_.lost = in.uleb();
  profile_.properties.clear();
  profile_.counters.clear();
  profile_.notes.clear();
  read_entries(in, [&] {
    const std::string name = next_text();
    profile_.properties[name] = next_text();
  });
  read_entries(in, [&] {
    const std::string name = next_text();
    profile_.counters[name] = in.uleb();
  });
  read_entries(in, [&] { profile_.notes.push_back(next_text()); });
  // The early facts of a merge in version 1 tell only of its first inputs, and still have their format.
  if (version_ == 1 && !is_complete && profile_.properties.contains("format")) {
    std::erase_if(profile_.properties, [](const auto& each) { return each.first.starts_with(kLabelPrefix); });
    profile_.properties.erase("host");
  }
  expansion_.release(kept);  // The next facts replace these.
  return is_complete;
}

}  // namespace rootward::recording
