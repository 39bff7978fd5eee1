#include "formats/recording/tables.h"

#include <bit>
#include <cmath>
#include <limits>

#include "formats/recording/chunk.h"

namespace rootward::recording {
namespace {

constexpr const char* kDamaged = "[damaged]";

// No sum of such counts becomes infinite.
constexpr double kLargestCount = 1e20;

std::string_view read_text(ByteReader& in) { return as_text(in.take(in.uleb())); }

// A number that must be below `limit`; 0, and a failed reader, otherwise.
u64 read_below(ByteReader& in, u64 limit) {
  const u64 number = in.uleb();
  if (number >= limit) in.fail();
  return in.ok() ? number : 0;
}

template <class Enum>
Enum read_enum(ByteReader& in, Enum last) {
  return static_cast<Enum>(read_below(in, static_cast<u64>(last) + 1));
}

}  // namespace

Tables::Tables(Profile& profile, SampleSink& sink, Expansion& expansion)
    : profile_(profile), sink_(sink), expansion_(expansion) {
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

FunctionId Tables::lost_function() {
  return profile_.frames.intern_function({profile_.frames.intern_string(kDamaged)});
}

FrameId Tables::lost_frame() {
  const SourceLine line{lost_function()};
  if (!lost_frame_) lost_frame_ = profile_.frames.add_frame(0, 0, {&line, 1});
  return *lost_frame_;
}

void Tables::read_definitions(ByteReader& in) {
  read_names(in);
  read_frames(in);
  read_stacks(in);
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
  u32 name = 0;
  read_entries(in, [&] {
    name += static_cast<u32>(unzigzag(in.uleb()));
    if (name >= strings_.size()) return in.fail();
    const ModuleId module = modules_.find_or(read_below(in, modules_.size()), [&] {
      return frames.intern_module({frames.intern_string(kDamaged)});
    });
    const auto kind = static_cast<FrameKind>(read_below(in, kFrameKindCount));
    add(functions_, frames.intern_function({string(name), module, kind}));
  });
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
      lines.push_back({functions_.find_or(read_below(in, functions_.size()), [&] { return lost_function(); }),
                       read_string(in), static_cast<u32>(in.uleb())});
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
    profile_.events.push_back(
        {std::string(name), read_enum(in, EventKind::calls), read_enum(in, Unit::bytes)});
  });
  read_entries(in, [&] {
    const auto pid = static_cast<i32>(unzigzag(in.uleb()));
    const auto tid = static_cast<i32>(unzigzag(in.uleb()));
    expansion_.keep(2 * sizeof(ThreadId));
    threads_.add(profile_.threads.intern(pid, tid, read_text(in)));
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
}

void Tables::read_samples(ByteReader& in, bool lacks_definitions) {
  const auto bound = [&](u64 size) { return lacks_definitions ? ~u64{0} : size; };
  for (Sample sample; !in.at_end();) {
    const u64 flags = in.uleb();
    sample.flags = flags & ~u64{kHasCount | kHasDuration};
    sample.end = static_cast<StackEnd>(read_below(in, kStackEndCount));
    const u64 event = read_below(in, bound(events_.size()));
    const u64 thread = read_below(in, bound(threads_.size()));
    sample.cpu = in.uleb() - 1;
    sample.value = static_cast<i64>(static_cast<u64>(sample.value) + unzigzag(in.uleb()));
    sample.time += unzigzag(in.uleb());
    sample.stack += static_cast<StackId>(unzigzag(in.uleb()));
    sample.count = (flags & kHasCount) != 0 ? std::bit_cast<double>(in.read<u64>()) : 1;
    sample.duration = (flags & kHasDuration) != 0 ? in.uleb() : 0;
    if (!in.ok() || sample.stack >= bound(stacks_.size()) || !(std::abs(sample.count) < kLargestCount))
      return in.fail();
    add_sample(sample, event, thread);
  }
}

// The sample's stack is still the file's id.
void Tables::add_sample(Sample sample, u64 event, u64 thread) {
  sample.event = events_.find_or(event, [&] {
    if (!lost_event_) lost_event_ = profile_.intern_event({kDamaged});
    return *lost_event_;
  });
  sample.thread = threads_.find_or(thread, [&] { return profile_.threads.intern(-1, -1, kDamaged); });
  const std::optional<u64> stack = stacks_.index_of(sample.stack);
  sample.stack = stack.value_or(kEmptyStack);
  if (!stack || stacks_.at(*stack)) [[unlikely]] {
    sample.end = StackEnd::corrupt;
    ++damaged_samples_;
  }
  sink_.add(sample);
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
  expansion_.release(kept);  // The next facts replace these.
  return is_complete;
}

}  // namespace rootward::recording
