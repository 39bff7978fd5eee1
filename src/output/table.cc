#include "output/table.h"

#include <algorithm>

#include "base/text.h"

namespace rootward {
namespace {

constexpr std::size_t kColumnGap = 2;

// Room for the last column that is worth giving up others for.
constexpr std::size_t kWantedNameWidth = 40;

}  // namespace

void Table::add(std::vector<Cell> row) {
  for (Cell& cell : row) cell.text = printable(cell.text);
  rows_.push_back(std::move(row));
}

// 0 for a column that is left out.
std::vector<std::size_t> Table::widths() const {
  std::vector<std::size_t> widths(columns_.size());
  for (const std::vector<Cell>& row : rows_)
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(
          widths[i], display_width(row[i].before) + display_width(row[i].text) + display_width(row[i].after));
  const std::size_t last = widths.size() - 1;
  const std::size_t widest_text = terminal_.width == 0 ? 40 : std::max<std::size_t>(terminal_.width / 5, 12);
  std::size_t used = 0;
  for (std::size_t i = 0; i < last; ++i) {
    if (columns_[i].content != Column::number) widths[i] = std::min(widths[i], widest_text);
    if (widths[i] > 0 || columns_[i].content == Column::number)
      widths[i] = std::max(widths[i], columns_[i].title.size());
    used += widths[i] > 0 ? widths[i] + kColumnGap : 0;
  }
  while (terminal_.width != 0 && used + std::min(widths[last], kWantedNameWidth) > terminal_.width) {
    const auto need = [&](std::size_t i) { return widths[i] > 0 ? columns_[i].expendable : 0; };
    std::size_t dropped = last;
    for (std::size_t i = 0; i < last; ++i)
      if (need(i) > need(dropped)) dropped = i;
    if (dropped == last) break;
    used -= std::exchange(widths[dropped], 0) + kColumnGap;
  }
  widths[last] = terminal_.width == 0 ? SIZE_MAX : std::max(terminal_.width, used + 8) - used;
  return widths;
}

void Table::write(OutputFile& out) const {
  const std::vector<std::size_t> chosen = widths();
  std::vector<Cell> titles;
  titles.reserve(columns_.size());
  for (const Column& column : columns_) titles.push_back({column.title, Ink::bold});
  write_row(titles, chosen, out);
  for (const std::vector<Cell>& row : rows_) write_row(row, chosen, out);
}

void Table::write_row(const std::vector<Cell>& row, const std::vector<std::size_t>& widths,
                      OutputFile& out) const {
  std::string line;
  for (std::size_t i = 0; i + 1 < row.size(); ++i) {
    if (widths[i] == 0) continue;
    const std::string text = cut_to(row[i].text, widths[i], terminal_.unicode);
    const std::string padding(widths[i] - display_width(text), ' ');
    const std::string painted = terminal_.paint(text, row[i].ink);
    line += columns_[i].content == Column::number ? padding + painted : painted + padding;
    line.append(kColumnGap, ' ');
  }
  const Cell& name = row.back();
  const std::size_t room = widths.back() - std::min(widths.back(), display_width(name.before));
  const bool has_after =
      display_width(name.after) + std::min<std::size_t>(display_width(name.text), 12) <= room;
  const auto fit = columns_.back().content == Column::name ? shorten : cut_to;
  line += terminal_.paint(name.before, Ink::dim);
  line += terminal_.paint(
      fit(name.text, room - (has_after ? display_width(name.after) : 0), terminal_.unicode), name.ink);
  if (has_after) line += terminal_.paint(name.after, Ink::dim);
  line.erase(line.find_last_not_of(' ') + 1);
  out.write(line + "\n");
}

}  // namespace rootward
