// The colours of boxes, for the page and the picture alike.
#pragma once

#include "model/frame_table.h"

namespace rootward::flame {

using StyleId = u32;

// The styles that belong to no kind of frame: four for rows that are not functions, and three for
// differences.
enum class FixedStyle : u8 { thread, truncated, sleeping, runnable, unchanged, grew, shrank };

struct Style {
  std::string name;   // The page finds a style by this.
  std::string label;  // In the legend.
  u32 light;          // 0xRRGGBB, under dark text.
  u32 dark;           // Under light text.
};

// The styles of one graph in the order of its legend: the kinds of frame, and then the fixed styles.
class StyleTable {
 public:
  StyleTable() = default;
  explicit StyleTable(std::span<const FrameTable* const> tables);

  // The kind must occur in one of the frame tables.
  StyleId of(const FrameKind& kind) const { return *kinds_.find(std::string(name_of(kind))); }
  StyleId of(FixedStyle style) const { return static_cast<StyleId>(kinds_.size()) + static_cast<u8>(style); }
  bool is_fixed(StyleId id) const { return id >= kinds_.size(); }

  const Style& operator[](StyleId id) const { return styles_[id]; }
  std::span<const Style> all() const { return styles_; }

 private:
  void add_kind(std::string_view name, std::string_view prefix);

  std::vector<Style> styles_;
  HashMap<std::string, StyleId> kinds_;
};

}  // namespace rootward::flame
