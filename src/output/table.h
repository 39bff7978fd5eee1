// Rows of text in columns that fit the terminal.
#pragma once

#include "output/terminal.h"

namespace rootward {

struct Column {
  // Numbers are aligned right. Text that is too long loses its end, and a name its least informative parts.
  enum Content : u8 { number, text, name };

  std::string title;
  Content content = number;
  int expendable = 0;  // A narrow terminal drops the columns with the highest values first, and none with 0.
};

struct Cell {
  std::string text;  // Any bytes; they are made printable.
  Ink ink = Ink::plain;

  // In the last column: printable text around `text` that is dim and never shortened.
  std::string before{};
  std::string after{};

  // In the last column: what follows `text` to tell it from others. It is shortened after `text` is.
  std::string qualifier{};
};

// The last column takes the room that the others leave.
class Table {
 public:
  Table(const Terminal& terminal, std::vector<Column> columns)
      : terminal_(terminal), columns_(std::move(columns)), widths_(columns_.size()) {}

  void add(std::vector<Cell> row);

  // A column of text that is empty in every row is left out.
  void write(OutputFile& out);

  // For more rows than are worth keeping: measure each, write the titles, and then write each.
  void measure(const std::vector<Cell>& row);
  void write_titles(OutputFile& out);
  void write_row(const std::vector<Cell>& row, OutputFile& out) const;

 private:
  void fit_widths();
  std::string fit_name(const Cell& name, std::size_t room) const;

  const Terminal& terminal_;
  std::vector<Column> columns_;
  std::vector<std::size_t> widths_;  // 0 for a column that is left out.
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace rootward
