#include "runtimes/hotspot/unload_watch.h"

namespace rootward::hotspot {

UnloadWatch::UnloadWatch(const Layout& layout, Target target) : target_(target) {
  // The format is that of the hsperfdata files.
  enum : u64 { kFirstEntry = 24, kEntryLength = 0, kEntryName = 4, kEntryValue = 16 };
  constexpr std::string_view kName("java.cls.unloadedClasses\0", 25);
  const u64 start = target.value(layout.statics.counters_start);
  const std::string counters = target.up_to(start, target.value(layout.statics.counters_top) - start);
  for (u64 entry = field<u32>(counters, kFirstEntry); field<u32>(counters, entry + kEntryLength) != 0;
       entry += field<u32>(counters, entry + kEntryLength)) {
    const u64 name = entry + field<u32>(counters, entry + kEntryName);
    if (name < counters.size() && counters.compare(name, kName.size(), kName) == 0)
      counter_ = start + entry + field<u32>(counters, entry + kEntryValue);
  }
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
