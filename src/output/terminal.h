// Text for people: how wide it may be, and whether it has colour.
#pragma once

#include "os/output_file.h"

namespace rootward {

enum class Ink : u8 { plain, bold, dim, red, green, yellow, cyan };

struct Terminal {
  // Standard output's. Files and pipes get no colour, and no limit unless COLUMNS sets one.
  static Terminal of(const OutputFile& out);

  std::string paint(std::string_view text, Ink ink) const;

  // Breaks a sentence between words; lines after the first are indented.
  std::string wrap(std::string_view text, std::size_t indent = 2) const;

  std::size_t width = 0;  // 0 if there is no limit.
  bool colour = false;
  bool unicode = false;
};

// The cells that valid UTF-8 takes on a terminal.
std::size_t display_width(std::string_view text);

// The start of `text`, in at most `width` cells.
std::string cut_to(std::string text, std::size_t width, bool unicode);

// `name` in at most `width` cells. Arguments and template parameters are dropped first, then the middle.
std::string shorten(std::string name, std::size_t width, bool unicode);

}  // namespace rootward
