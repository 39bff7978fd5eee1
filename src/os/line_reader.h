// Splits an input into lines without copying them.
#pragma once

#include "base/limits.h"
#include "base/text.h"
#include "os/input_stream.h"

namespace rootward {

// Removes and returns the first line of `text`, without its LF or CRLF.
inline std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(line.size() + (line.size() < text.size() ? 1 : 0));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

class LineReader {
 public:
  // A line of more than `longest` bytes throws limits::Exceeded.
  explicit LineReader(InputStream& input, u64 longest = limits::kLongestLine)
      : input_(input), longest_(longest) {}

  // False at the end. `line` has no LF or CRLF, and lasts until the next call.
  bool next(std::string_view& line) {
    std::string_view text = as_text(input_.peek(1));
    std::size_t length = text.find('\n');
    while (length == text.npos && text.size() <= longest_) [[unlikely]] {
        const std::size_t searched = text.size();
        text = as_text(input_.peek(searched + 1));
        if (text.size() == searched) break;
        length = text.find('\n', searched);
      }
    if (text.empty()) return false;
    terminated_ = length != text.npos;
    line = text.substr(0, length);
    if (line.size() > longest_) [[unlikely]]
      limits::refuse("line " + with_commas(number_ + 1), format_size(longest_),
                     "Remove that line, or check that the file's line ends are intact.");
    input_.consume(line.size() + (terminated_ ? 1 : 0));
    if (line.ends_with('\r')) line.remove_suffix(1);
    ++number_;
    return true;
  }

  // Consumes the next line if it is already buffered and equals `expected`. This saves searching for its end.
  bool skip(std::string_view expected) {
    const std::string_view text = as_text(input_.peek(1));
    if (text.size() <= expected.size() || text[expected.size()] != '\n' || !text.starts_with(expected))
      return false;
    input_.consume(expected.size() + 1);
    ++number_;
    return true;
  }

  // The number of the last line read, counting from 1.
  u64 number() const { return number_; }

  // Whether a newline followed the last line. If not, the input may have been cut off.
  bool terminated() const { return terminated_; }

 private:
  InputStream& input_;
  u64 longest_;
  u64 number_ = 0;
  bool terminated_ = true;
};

}  // namespace rootward
