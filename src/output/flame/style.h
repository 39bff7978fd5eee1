// The colours of boxes, for the page and the picture alike.
#pragma once

#include <array>

#include "model/frame_table.h"

namespace rootward::flame {

// The first ones are FrameKind's. The next four are rows that are no functions.
enum class Style : u8 {
  native,
  kernel,
  java,
  python,
  javascript,
  go,
  jit,
  thread,
  truncated,
  sleeping,
  runnable,
  unchanged,
  grew,
  shrank,
};
static_assert(static_cast<std::size_t>(Style::thread) == kFrameKindCount);

struct StyleLook {
  std::string_view name;
  std::string_view label;  // In the legend.
  u32 light;               // 0xRRGGBB, under dark text.
  u32 dark;                // Under light text.
};

// Native code, the kernel and any one runtime differ in lightness or along the
// blue-yellow axis, which the common kinds of colour blindness keep.
constexpr std::array<StyleLook, 14> kStyles{{
    {"native", "Native", 0xf8b878, 0x955a2e},
    {"kernel", "Kernel", 0x78a9f4, 0x2c5cab},
    {"java", "Java", 0x84d2a4, 0x2a744c},
    {"python", "Python", 0xd9aed0, 0x7c4775},
    {"javascript", "JavaScript", 0xc4e8bd, 0x4a6a50},
    {"go", "Go", 0xa5e3e6, 0x38706c},
    {"jit", "Other JIT", 0xc9b4bd, 0x6b525f},
    {"thread", "Thread", 0xdfe2e7, 0x363b44},
    {"truncated", "Truncated", 0xf27b8b, 0xa82452},
    {"sleeping", "Sleeping", 0xc5cfdc, 0x465364},
    {"runnable", "Waiting for a CPU", 0xf0e25e, 0x46452b},
    {"unchanged", "Unchanged", 0xe4e4e7, 0x3b3e45},
    {"grew", "Grew", 0xf5825f, 0xb5401c},
    {"shrank", "Shrank", 0x62a5f0, 0x2364bd},
}};

constexpr const StyleLook& look_of(Style style) { return kStyles[static_cast<std::size_t>(style)]; }

}  // namespace rootward::flame
