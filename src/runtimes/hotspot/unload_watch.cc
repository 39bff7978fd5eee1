#include "runtimes/hotspot/unload_watch.h"

namespace rootward::hotspot {

UnloadWatch::UnloadWatch(const Layout& layout, Target target) : target_(target) {
  // The format is that of the hsperfdata files.
  enum : u64 { kFirstEntry = 24, kEntryLength = 0, kEntryName = 4, kEntryValue = 16 };
  constexpr std::string_view kName = "java.cls.unloadedClasses";
  const u64 start = target.value(layout.statics.counters_start);
  const std::string counters = target.up_to(start, target.value(layout.statics.counters_top) - start);
  for (u64 entry = field<u32>(counters, kFirstEntry); field<u32>(counters, entry + kEntryLength) != 0;
       entry += field<u32>(counters, entry + kEntryLength)) {
    const u64 name = entry + field<u32>(counters, entry + kEntryName);
    if (name < counters.size() && counters.c_str() + name == kName)
      counter_ = start + entry + field<u32>(counters, entry + kEntryValue);
  }
}

u64 UnloadWatch::quiet_until(u64 since, u64 until) {
  if (counter_ == 0) return 0;
  if (until > read_at_) {
    const bool is_first = std::exchange(read_at_, present_time()) == 0;
    const u64 count = target_.value(counter_);
    if (std::exchange(count_, count) != count || is_first) changed_at_ = present_time();
  }
  return since >= changed_at_ && until <= read_at_ ? read_at_ : 0;
}

}  // namespace rootward::hotspot
