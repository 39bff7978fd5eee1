// Rows of text in columns that fit the terminal.
#pragma once

#include "output/terminal.h"

namespace rootward {

struct Column {
  // Numbers are aligned right. Text that is too long loses its end, and a name its least telling parts.
  enum Content : u8 { number, text, name };

  std::string title;
  Content content = number;
  int expendable = 0;  // On a narrow terminal the highest go first, and 0 never.
};

struct Cell {
  std::string text;  // Any bytes; they are made printable.
  Ink ink = Ink::plain;

  // In the last column: printable text around `text` that is dim and never shortened.
  std::string before{};
  std::string after{};
};

// The last column takes the room that the others leave.
class Table {
 public:
  Table(const Terminal& terminal, std::vector<Column> columns)
      : terminal_(terminal), columns_(std::move(columns)) {}

  void add(std::vector<Cell> row);

  std::size_t size() const { return rows_.size(); }

  // A column of text that is empty in every row is left out.
  void write(OutputFile& out) const;

 private:
  std::vector<std::size_t> widths() const;
  void write_row(const std::vector<Cell>& row, const std::vector<std::size_t>& widths, OutputFile& out) const;

  const Terminal& terminal_;
  std::vector<Column> columns_;
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace rootward
