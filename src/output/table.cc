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
  measure(row);
  rows_.push_back(std::move(row));
}

void Table::measure(const std::vector<Cell>& row) {
  for (std::size_t i = 0; i + 1 < row.size(); ++i)
    widths_[i] = std::max(widths_[i], display_width(printable(row[i].text)));
  const Cell& last = row.back();
  std::size_t& width = widths_[row.size() - 1];
  width = std::max(width, display_width(last.before) + display_width(printable(last.text)) +
                              display_width(printable(last.qualifier)) + display_width(last.after));
}

void Table::fit_widths() {
  const std::size_t last = widths_.size() - 1;
  const std::size_t widest_text = terminal_.width == 0 ? 40 : std::max<std::size_t>(terminal_.width / 5, 12);
  std::size_t used = 0;
  for (std::size_t i = 0; i < last; ++i) {
    if (columns_[i].content != Column::number) widths_[i] = std::min(widths_[i], widest_text);
    if (widths_[i] > 0 || columns_[i].content == Column::number)
      widths_[i] = std::max(widths_[i], columns_[i].title.size());
    used += widths_[i] > 0 ? widths_[i] + kColumnGap : 0;
  }
  while (terminal_.width != 0 && used + std::min(widths_[last], kWantedNameWidth) > terminal_.width) {
    const auto need = [&](std::size_t i) { return widths_[i] > 0 ? columns_[i].expendable : 0; };
    std::size_t dropped = last;
    for (std::size_t i = 0; i < last; ++i)
      if (need(i) > need(dropped)) dropped = i;
    if (dropped == last) break;
    used -= std::exchange(widths_[dropped], 0) + kColumnGap;
  }
  widths_[last] = terminal_.width == 0 ? SIZE_MAX : std::max(terminal_.width, used + 8) - used;
}

void Table::write(OutputFile& out) {
  write_titles(out);
  for (const std::vector<Cell>& row : rows_) write_row(row, out);
}

void Table::write_titles(OutputFile& out) {
  fit_widths();
  std::vector<Cell> titles;
  titles.reserve(columns_.size());
  for (const Column& column : columns_) titles.push_back({column.title, Ink::bold});
  write_row(titles, out);
}

std::string Table::fit_name(const Cell& name, std::size_t room) const {
  const auto fit = columns_.back().content == Column::name ? shorten : cut_to;
  const std::string text = printable(name.text);
  const std::string qualifier =
      cut_to(printable(name.qualifier), room - std::min(display_width(text), room / 2), terminal_.unicode);
  return fit(text, room - display_width(qualifier), terminal_.unicode) + qualifier;
}

void Table::write_row(const std::vector<Cell>& row, OutputFile& out) const {
  constexpr std::size_t kUsualLine = 256;
  std::string line;
  line.reserve(kUsualLine);
  for (std::size_t i = 0; i + 1 < row.size(); ++i) {
    if (widths_[i] == 0) continue;
    const std::string text = cut_to(printable(row[i].text), widths_[i], terminal_.unicode);
    const std::size_t padding = widths_[i] - display_width(text);
    const std::size_t before = columns_[i].content == Column::number ? padding : 0;
    line.append(before, ' ')
        .append(terminal_.paint(text, row[i].ink))
        .append(padding - before + kColumnGap, ' ');
  }
  const Cell& name = row.back();
  const std::size_t room = widths_.back() - std::min(widths_.back(), display_width(name.before));
  const bool has_after =
      display_width(name.after) + std::min<std::size_t>(display_width(name.text), 12) <= room;
  line += terminal_.paint(name.before, Ink::dim);
  line += terminal_.paint(fit_name(name, room - (has_after ? display_width(name.after) : 0)), name.ink);
  if (has_after) line += terminal_.paint(name.after, Ink::dim);
  line.erase(line.find_last_not_of(' ') + 1);
  out.write(line += '\n');
}

}  // namespace rootward
