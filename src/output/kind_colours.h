// The label and the colours of each kind of frame, in flame graphs and in the Firefox Profiler.
#pragma once

#include <span>
#include <string_view>

#include "base/bytes.h"

namespace rootward {

struct KindColours {
  std::string_view name;
  std::string_view label;    // In a legend.
  u32 light;                 // 0xRRGGBB, under dark text.
  u32 dark;                  // Under light text.
  std::string_view firefox;  // One of the names of colours that the Firefox Profiler knows.
};

// The kinds whose colours were chosen by hand, in the order of a legend. A runtime need not be among them.
std::span<const KindColours> chosen_kind_colours();

// Any other kind is labelled with its name, and its colours depend on that name alone.
KindColours colours_of_kind(std::string_view name);

}  // namespace rootward
