#include "output/flame/svg.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "output/flame/markup.h"
#include "output/flame/rows.h"
#include "output/info.h"

namespace rootward::flame {
namespace {

constexpr double kPictureWidth = 1200;
constexpr double kMargin = 12;
constexpr double kGraphWidth = kPictureWidth - 2 * kMargin;
constexpr double kNarrowestBox = 0.25;
constexpr double kNarrowestRow = 6;   // Without a floor, one rare stack would set the height.
constexpr double kGlyphWidth = 6.65;  // Of an 11-pixel monospaced font, whichever it is.
constexpr u32 kRowHeight = 17;
constexpr u32 kHeaderHeight = 64;
constexpr u32 kLegendHeight = 36;
constexpr u32 kWhite = 0xffffff;

u32 mix_colours(u32 from, u32 to, double share) {
  u32 mixed = 0;
  for (const int shift : {0, 8, 16})
    mixed |= std::lround((from >> shift & 255) * (1 - share) + (to >> shift & 255) * share) << shift;
  return mixed;
}

u32 kind_colour(const Style& style, bool inlined) {
  return mix_colours(style.light, kWhite, inlined ? 0.55 : 0);
}

// At most `glyphs` characters of `text`, with an ellipsis if it is cut.
std::string fit_text(std::string_view text, std::size_t glyphs) {
  std::string fitted = valid_utf8(text.substr(0, 4 * glyphs + 4));
  std::size_t seen = 0, last_start = 0;
  for (std::size_t at = 0; at < fitted.size(); ++at) {
    if ((fitted[at] & 0xc0) == 0x80) continue;
    if (++seen > glyphs) return fitted.substr(0, last_start) + "\u2026";
    last_start = at;
  }
  return fitted;
}

class Picture {
 public:
  Picture(const Graph& graph, OutputFile& out) : graph_(graph), rows_(build_rows(graph)), out_(out) {}

  void draw() {
    const std::vector<PlacedBox> placed = place_boxes();
    const std::vector<double> widths = row_widths(placed);
    const double least = graph_.expand_recursion ? 0 : kNarrowestRow;
    const auto shown = static_cast<u32>(
        std::count_if(widths.begin() + 1, widths.end(), [&](double width) { return width >= least; }));
    const u32 base = kHeaderHeight + shown * kRowHeight;
    draw_header(base + kRowHeight + kLegendHeight, widths.size() - 1 - shown);
    for (const PlacedBox& box : placed)
      if (const u32 depth = rows_.tree.depth(box.node); depth <= shown)
        draw_box(box, base - depth * kRowHeight);
    if (placed.empty()) draw_text(kMargin, base + 12, "This profile has no samples.");
    draw_legend(base + kRowHeight + 12);
    out_.write("</svg>\n");
  }

 private:
  struct PlacedBox {
    StackId node;
    double x;
    double width;
  };

  double total() const { return rows_.boxes[0].weight; }

  // Those wide enough to see, each parent's heaviest child first.
  std::vector<PlacedBox> place_boxes() const {
    std::vector<PlacedBox> placed;
    for (StackId node = 0; node < rows_.tree.size() && total() > 0; ++node)
      if (const double width = rows_.boxes[node].weight / total() * kGraphWidth; width >= kNarrowestBox)
        placed.push_back({node, kMargin, width});
    std::stable_sort(placed.begin(), placed.end(),
                     [](const auto& a, const auto& b) { return a.width > b.width; });
    // No box is wider than its parent, so the parent comes first in this order too.
    std::vector<double> next_x(rows_.tree.size(), kMargin);
    for (PlacedBox& box : placed) {
      if (box.node == 0) continue;
      double& free_x = next_x[rows_.tree.parent(box.node)];
      next_x[box.node] = box.x = free_x;
      free_x += box.width;
    }
    return placed;
  }

  std::vector<double> row_widths(const std::vector<PlacedBox>& placed) const {
    std::vector<double> widths(1);
    for (const PlacedBox& box : placed) {
      const u32 depth = rows_.tree.depth(box.node);
      if (depth == widths.size()) widths.push_back(0);
      widths[depth] += box.width;
    }
    return widths;
  }

  std::string amount(double weight) const {
    const auto& [event, by_value] = graph_.events[0];
    if (by_value && event.unit != Unit::count) return format_amount(weight, event.unit);
    constexpr const char* kNouns[] = {"sample", "hit", "wait", "call"};
    return fmt::format("{} {}{}", format_amount(weight, Unit::count),
                       by_value ? "event" : kNouns[static_cast<std::size_t>(event.kind)],
                       weight == 1 ? "" : "s");
  }

  std::string figures(const Box& box) const {
    if (graph_.is_diff()) return amount(box.weight - box.after) + " \u2192 " + amount(box.after);
    return amount(box.weight) + ", " + format_share(box.weight, total());
  }

  std::string subtitle() const {
    if (graph_.events.empty()) return "";
    const FlameInput& input = *graph_.inputs.back();
    const std::string start = graph_.events[0].event.name + ": ";
    if (graph_.is_diff()) return start + figures(rows_.boxes[0]) + "; widths are of both together";
    return start + amount(total()) + "; " + input.quality().shares() +
           (input.profile.lost == 0 ? "" : "; " + with_commas(input.profile.lost) + " lost");
  }

  void draw_header(u32 height, std::size_t omitted_rows) {
    const std::string omission =
        omitted_rows == 0 ? "" : "; rows of slivers left out at the top: " + with_commas(omitted_rows);
    out_.write(fmt::format(
        R"(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" fill="#1c1f24"
 font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="11">
<title>{2}</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{3}" y="27" font-family="sans-serif" font-size="17" font-weight="bold">{4}</text>
<text x="{3}" y="46" font-family="sans-serif" font-size="12" fill="#5b626e">{5}</text>
)",
        kPictureWidth, height, escape_markup(graph_.title), kMargin,
        escape_markup(fit_text(graph_.title, 110)), escape_markup(subtitle() + omission)));
  }

  std::string_view name_of_subject(u32 subject) const {
    return graph_.strings[graph_.subjects[subject].name];
  }

  std::string label(StackId node) const {
    const Box& box = rows_.boxes[node];
    std::string text(name_of_subject(rows_.subject(node)));
    if (box.partners.size() > 2)
      text += fmt::format(" + {} more", box.partners.size());
    else
      for (const u32 partner : box.partners) text += fmt::format(" \u2192 {}", name_of_subject(partner));
    return box.laps == 0 ? text : fmt::format("\u00d7{} {}", with_commas(box.laps), text);
  }

  std::string explanation(StackId node) const {
    for (const FlameInput* input : graph_.inputs)
      for (const StackEnd end : input->quality().reasons())
        if (truncation_marker(end) == name_of_subject(rows_.subject(node)))
          return fmt::format("\nTruncated because {}. {}", describe(end).cause,
                             remedy_for(end, input->profile));
    return "";
  }

  u32 colour(StackId node, double width) {
    const Box& box = rows_.boxes[node];
    const StyleId style = graph_.subjects[rows_.subject(node)].style;
    if (graph_.is_diff()) {
      const double change = (2 * box.after - box.weight) / std::max(box.after, box.weight - box.after);
      return mix_colours(styles_[styles_.of(FixedStyle::unchanged)].light,
                         styles_[styles_.of(change > 0 ? FixedStyle::grew : FixedStyle::shrank)].light,
                         std::abs(change) * std::min(1.0, 0.3 + 0.05 * width));
    }
    if (style != styles_.of(FixedStyle::thread)) legend_.emplace(style, rows_.inlined(node));
    // Shades set neighbours apart.
    const std::size_t shade = std::hash<std::string_view>{}(name_of_subject(rows_.subject(node))) % 24;
    return mix_colours(kind_colour(styles_[style], rows_.inlined(node)), kWhite,
                       static_cast<double>(shade) / 100);
  }

  void draw_box(const PlacedBox& box, u32 y) {
    const std::string text = label(box.node);
    const bool is_cut = graph_.subjects[rows_.subject(box.node)].style == styles_.of(FixedStyle::truncated);
    const std::string tip =
        text + " (" + figures(rows_.boxes[box.node]) + ")" + (is_cut ? explanation(box.node) : "");
    out_.write("<g><title>" + escape_markup(tip) + "</title>");
    draw_rectangle(box.x, y, box.width - std::min(1.0, box.width / 4), kRowHeight - 1,
                   colour(box.node, box.width));
    if (const double glyphs = (box.width - 7) / kGlyphWidth; glyphs >= 3)
      draw_text(box.x + 3, y + 12, fit_text(text, static_cast<std::size_t>(glyphs)));
    out_.write("</g>\n");
  }

  void draw_legend(u32 y) {
    if (graph_.is_diff())
      for (const FixedStyle style : {FixedStyle::unchanged, FixedStyle::grew, FixedStyle::shrank})
        legend_.emplace(styles_.of(style), false);
    double x = kMargin;
    for (const auto& [style, inlined] : legend_) {
      const std::string text = styles_[style].label + (inlined ? ", inlined" : "");
      draw_rectangle(x, y, 12, 12, kind_colour(styles_[style], inlined));
      draw_text(x + 17, y + 10, text);
      x += 34 + kGlyphWidth * static_cast<double>(text.size());
    }
  }

  void draw_rectangle(double x, u32 y, double width, u32 height, u32 fill) {
    out_.write(fmt::format(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" rx="2" fill="#{:06x}"/>)", x,
                           y, width, height, fill));
  }

  void draw_text(double x, u32 y, std::string_view text) {
    out_.write(fmt::format(R"(<text x="{:.1f}" y="{}">{}</text>)", x, y, escape_markup(text)));
  }

  const Graph& graph_;
  const StyleTable& styles_ = graph_.styles;
  const Rows rows_;
  OutputFile& out_;
  std::set<std::pair<StyleId, bool>> legend_;
};

}  // namespace

void write_svg(const Graph& graph, OutputFile& out) { Picture(graph, out).draw(); }

}  // namespace rootward::flame
