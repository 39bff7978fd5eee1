#include "output/flame/style.h"

#include "base/text.h"
#include "output/kind_colours.h"

namespace rootward::flame {

StyleTable::StyleTable(std::span<const FrameTable* const> tables) {
  for (const KindColours& chosen : chosen_kind_colours()) add_kind(chosen.name, "");
  // The prefix keeps a kind that a file calls "thread", say, apart from the fixed style of that name.
  for (const FrameTable* frames : tables)
    for (FunctionId id = 0; id < frames->function_count(); ++id)
      add_kind(name_of(frames->function(id).kind), "kind:");
  styles_.insert(styles_.end(), {
                                    {"thread", "Thread", 0xdfe2e7, 0x363b44},
                                    {"truncated", "Truncated", 0xf27b8b, 0xa82452},
                                    {"sleeping", "Sleeping", 0xc5cfdc, 0x465364},
                                    {"runnable", "Waiting for a CPU", 0xf0e25e, 0x46452b},
                                    {"unchanged", "Unchanged", 0xe4e4e7, 0x3b3e45},
                                    {"grew", "Grew", 0xf5825f, 0xb5401c},
                                    {"shrank", "Shrank", 0x62a5f0, 0x2364bd},
                                });
}

void StyleTable::add_kind(std::string_view name, std::string_view prefix) {
  const auto [id, is_new] = kinds_.insert(std::string(name));
  if (!is_new) return;
  *id = static_cast<StyleId>(styles_.size());
  const KindColours colours = colours_of_kind(name);
  styles_.push_back(
      {std::string(prefix).append(name), printable(colours.label), colours.light, colours.dark});
}

}  // namespace rootward::flame
