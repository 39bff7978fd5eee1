// name_addresses FILE [BUILD_ID [SYMFS]] < ADDRESSES: names hexadecimal addresses of a binary.
// Each gets one line of "function\tfile\tline" triples, outermost first. Notes go to standard error.
#include <fmt/core.h>

#include "base/text.h"
#include "runtimes/list.h"
#include "symbols/symbolizer.h"

int main(int count, char** arguments) {
  using namespace rootward;
  const auto input = read_file("/dev/stdin");
  if (count < 2 || !input) return 2;
  const SymbolOptions options{.search = {.symfs = count > 3 ? arguments[3] : ""}};
  BinaryStore store(options.search);
  Symbolizer symbolizer(options, function_table_finder(built_in_runtimes()));
  const auto binary = store.get({.file = {arguments[1], count > 2 ? arguments[2] : ""}});
  for (const std::string_view word : split(*input, '\n')) {
    const FrameDescription frame = symbolizer.describe(*binary, {parse_unsigned(word, 16).value_or(0)});
    for (const FrameDescription::Line& line : frame.lines)
      fmt::print("{}\t{}\t{}\t", printable(line.function), printable(line.file), line.line);
    fmt::print("\n");
  }
  for (const std::string& note : symbolizer.take_notes()) fmt::print(stderr, "{}\n", note);
}
