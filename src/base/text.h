// Parsing and showing text.
#pragma once

#include <optional>
#include <vector>

#include "base/bytes.h"

namespace rootward {

// The whole of `text` as a number, or nothing.
std::optional<u64> parse_unsigned(std::string_view text, int base = 10);

// "30s", "1.5m", "250ms", "2h"; a bare number is seconds. In nanoseconds.
std::optional<u64> parse_duration(std::string_view text);

// "65528", "64K", "8M", "8MiB", "1G"; the units are powers of 1,024.
std::optional<u64> parse_size(std::string_view text);

std::string_view trim(std::string_view text);

// The pieces between separators, without the empty ones.
std::vector<std::string_view> split(std::string_view text, char separator);

// Removes and returns the next blank-separated word of `text`.
std::string_view take_word(std::string_view& text);

// "a", "a and b" or "a, b and c".
std::string join_with_and(const std::vector<std::string_view>& items);

std::string to_hex(Bytes bytes);
std::string with_commas(u64 number);
std::string format_size(u64 bytes);
std::string format_duration(double nanoseconds);

// "99.7%". Never rounds to 100% or 0% unless it is so.
std::string format_share(double part, double whole);

// `text` with each byte that is not valid UTF-8 replaced by U+FFFD.
std::string valid_utf8(std::string_view text);

// `text` made safe for a terminal: control characters and invalid UTF-8 become \xNN.
std::string printable(std::string_view text);

}  // namespace rootward
