#include "formats/unknown_format.h"

#include <algorithm>

#include "base/text.h"
#include "os/line_reader.h"

namespace rootward {
namespace {

struct Lookalike {
  std::string_view magic;
  std::string_view what;
  std::string_view remedy{};
};

constexpr std::string_view kUnpackFirst = "Unpack it first, or pipe it in and name '-' as the file.";
constexpr std::string_view kThroughPprof = "Convert it first: go tool pprof -proto FILE > profile.pb.gz";

constexpr Lookalike kLookalikes[] = {
    {"\177ELF", "an ELF program or library", "To profile a program: rootward record -- PROGRAM"},
    {"#!", "a script", "To profile a program: rootward record -- PROGRAM"},
    {"\x28\xb5\x2f\xfd", "zstd data", kUnpackFirst},
    {"\3757zXZ", "xz data", kUnpackFirst},
    {"BZh", "bzip2 data", kUnpackFirst},
    {"\x1f\x8b", "gzip data inside gzip data", kUnpackFirst},
    {"PK\3\4", "a zip archive", kUnpackFirst},
    {"DTiJ", "a jitdump file, which holds names and no samples",
     "Give the perf.data file that goes with it."},
    {"JiTD", "a jitdump file, which holds names and no samples",
     "Give the perf.data file that goes with it."},
    {"FLR", "a Java Flight Recorder file", "Convert it to folded stacks or pprof first, with jfrconv."},
    {"\x02\x82\x02\x82", "raw Intel PT packets", "Give the perf.data file that they came from."},
    {"--- profilez", "a legacy Java profile for pprof", kThroughPprof},
    {"--- heapz", "a legacy heap profile for pprof", kThroughPprof},
    {"heap profile:", "a legacy heap profile for pprof", kThroughPprof},
    {"goroutine profile:", "a Go profile in text form", "Fetch it again without debug=1."},
    {"# callgrind", "a callgrind profile"},
    {"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself: git lfs pull"},
    {"\x89PNG", "a PNG image"},
    {"%PDF", "a PDF document"},
    {"<", "HTML, SVG or XML", "Give the profile that the picture was drawn from."},
    {"{", "JSON"},
    {"[{", "JSON"},
};

bool is_perf_map_line(std::string_view line) {
  for (int field = 0; field < 2; ++field) {
    std::string_view word = take_word(line);
    if (word.starts_with("0x")) word.remove_prefix(2);
    if (!parse_unsigned(word, 16)) return false;
  }
  return !trim(line).empty();
}

bool has_control_characters(std::string_view start) {
  start = start.substr(0, 1024);
  const auto controls =
      std::count_if(start.begin(), start.end(), [](u8 c) { return c < 9 || (c > 13 && c < 27); });
  return static_cast<std::size_t>(controls) > start.size() / 32;
}

bool has_bare_returns(std::string_view start) {
  return trim(start).find('\r') != start.npos && start.find('\n') == start.npos;
}

Lookalike identify(std::string_view start) {
  for (const Lookalike& known : kLookalikes)
    if (start.starts_with(known.magic)) return known;
  if (start.size() > 262 && start.substr(257, 5) == "ustar") return {"", "a tar archive", kUnpackFirst};
  if (has_control_characters(start)) return {"", "binary data of an unknown kind"};
  if (has_bare_returns(start))
    return {"", "text whose lines end in CR alone", "Convert it first: tr '\\r' '\\n'"};
  if (start.find("# Overhead") != start.npos || start.find("# Children") != start.npos)
    return {"", "the output of perf report", "Give the perf.data file itself, or the output of perf script."};
  if (is_perf_map_line(take_line(start)))
    return {"", "a perf map, which holds names and no samples", "Give the perf.data file that goes with it."};
  return {};
}

}  // namespace

bool is_text(std::string_view start) { return !has_control_characters(start) && !has_bare_returns(start); }

Error unknown_format(const std::string& name, std::string_view start) {
  if (trim(start).empty()) return {name + " is empty", "Check that the command which wrote it succeeded."};
  const Lookalike known = identify(start);
  std::string what(known.what);
  if (what.empty()) {
    std::string_view text = trim(start);
    what = "text that starts with '" + std::string(take_line(text).substr(0, 60)) + "'";
  }
  return {name + " is not a profile that Rootward reads: it looks like " + what,
          std::string(known.remedy) +
              "\nRootward reads its own recordings, perf.data, perf script text, folded stacks and pprof."};
}

}  // namespace rootward
