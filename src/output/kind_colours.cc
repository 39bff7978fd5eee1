#include "output/kind_colours.h"

namespace rootward {
namespace {

// Native code, the kernel and any one runtime differ in lightness or along the
// blue-yellow axis, which the common kinds of colour blindness keep.
constexpr KindColours kChosenColours[] = {
    {"native", "Native", 0xf8b878, 0x955a2e, "yellow"},
    {"kernel", "Kernel", 0x78a9f4, 0x2c5cab, "orange"},
    {"java", "Java", 0x84d2a4, 0x2a744c, "green"},
    {"python", "Python", 0xd9aed0, 0x7c4775, "blue"},
    {"javascript", "JavaScript", 0xc4e8bd, 0x4a6a50, "purple"},
    {"go", "Go", 0xa5e3e6, 0x38706c, "lightblue"},
    {"jit", "Other JIT", 0xc9b4bd, 0x6b525f, "green"},
};

constexpr KindColours kSpareColours[] = {
    {"", "", 0x6fd0bc, 0x1c6658, "brown"}, {"", "", 0xe6d5f7, 0x553a5e, "magenta"},
    {"", "", 0xa9bf9b, 0x3a5240, "brown"}, {"", "", 0xf7cfdc, 0x74405a, "magenta"},
    {"", "", 0xb4f5dc, 0x24524e, "brown"},
};

}  // namespace

std::span<const KindColours> chosen_kind_colours() { return kChosenColours; }

KindColours colours_of_kind(std::string_view name) {
  for (const KindColours& chosen : kChosenColours)
    if (chosen.name == name) return chosen;
  std::size_t sum = 0;
  for (const char byte : name) sum += static_cast<u8>(byte);
  KindColours colours = kSpareColours[sum % std::size(kSpareColours)];
  colours.name = colours.label = name;
  return colours;
}

}  // namespace rootward
