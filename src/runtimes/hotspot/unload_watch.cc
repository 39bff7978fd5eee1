#include "runtimes/hotspot/unload_watch.h"

namespace rootward::hotspot {
namespace {

// The format is that of the hsperfdata files.
enum : u64 { kFirstEntry = 24, kEntryLength = 0, kEntryName = 4, kEntryValue = 16, kLongestEntry = 96 };

// Where its value lies in `entry`, if that is the counter of unloaded classes, or else 0.
u64 unload_counter_offset(std::string_view entry) {
  constexpr std::string_view kName("java.cls.unloadedClasses\0", 25);
  const u64 name = field<u32>(entry, kEntryName);
  return name < entry.size() && entry.substr(name).starts_with(kName) ? field<u32>(entry, kEntryValue) : 0;
}

bool may_be_heap_pointer(u64 word) { return word % 8 == 0 && word >> 16 != 0 && word >> 52 == 0; }

}  // namespace

u64 find_unload_counter(Target target, u64 start, u64 size) {
  const std::string counters = target.up_to(start, size);
  for (u64 entry = field<u32>(counters, kFirstEntry); field<u32>(counters, entry + kEntryLength) != 0;
       entry += field<u32>(counters, entry + kEntryLength))
    if (const u64 offset = unload_counter_offset(std::string_view(counters).substr(entry)))
      return start + entry + offset;
  return 0;
}

// The object is a PerfData, whose layout is not exported. It has a pointer to its entry, which is in the
// usual format, followed by a pointer to the value within that entry.
u64 find_private_unload_counter(Target target, u64 start, u64 size) {
  constexpr u64 kObjectSize = 64;
  constexpr u64 kMostObjects = 100'000;
  const std::string words = target.up_to(start, size);
  u64 objects = 0;
  for (u64 at = 0; at < words.size() && objects < kMostObjects; at += sizeof(u64)) {
    if (!may_be_heap_pointer(field<u64>(words, at))) continue;
    ++objects;
    const std::string object = target.up_to(field<u64>(words, at), kObjectSize);
    for (u64 member = 0; member < object.size(); member += sizeof(u64)) {
      const u64 entry = field<u64>(object, member);
      const u64 offset = field<u64>(object, member + sizeof(u64)) - entry;
      if (offset != 0 && offset < kLongestEntry &&
          unload_counter_offset(target.up_to(entry, kLongestEntry)) == offset)
        return entry + offset;
    }
  }
  return 0;
}

UnloadWatch::UnloadWatch(const Layout& layout, Target target)
    : target_(target), counter_(layout.statics.unloaded_classes) {
  read_at_ = watched_from_ = monotonic_now();
  count_ = target.value(counter_);
  if (count_ > 0) blind_until_ = monotonic_now();
}

u64 UnloadWatch::last_unloading() {
  if (counter_ == 0) return 0;
  read_at_ = monotonic_now();
  const u64 count = target_.value(counter_);
  if (count > count_) {
    count_ = count;
    changed_at_ = monotonic_now();
  }
  // It reads as 0 once the JVM has exited.
  if (count < count_) blind_until_ = monotonic_now();
  return changed_at_;
}

u64 UnloadWatch::last_possible_unloading() {
  const u64 seen = last_unloading();
  return std::max(seen, blind_until_);
}

u64 UnloadWatch::quiet_until(u64 since, u64 until) {
  if (counter_ == 0) return 0;
  if (until > read_at_) last_unloading();
  return since >= std::max({changed_at_, blind_until_, watched_from_}) && until <= read_at_ ? read_at_ : 0;
}

}  // namespace rootward::hotspot
