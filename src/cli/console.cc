#include "cli/console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "os/file.h"

namespace rootward {
namespace {

void print_line(std::string_view prefix, std::string_view text) {
  // There is nowhere left to report a failure to write to standard error.
  [[maybe_unused]] const int failure = write_all(STDERR_FILENO, std::string(prefix) + printable(text) + "\n");
}

std::string counted(u64 count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

}  // namespace

void print_error(const Error& error) {
  print_line("rootward: error: ", error.message);
  for (const std::string_view line : split(error.remedy, '\n')) print_line("  ", line);
}

void print_message(std::string_view text) { print_line("rootward: ", text); }

void print_written(const std::string& path, u64 size) {
  if (!path.empty() && path != "-") print_message(fmt::format("wrote {} ({})", path, format_size(size)));
}

void print_notes(const Profile& profile) {
  for (const std::string& note : profile.notes) print_line("rootward: note: ", note);
}

std::string summary_line(const Profile& profile, const StackQuality& quality) {
  std::string counts =
      fmt::format("{}, {} lost", counted(quality.samples(), "sample"), with_commas(profile.lost));
  if (quality.kernel_only() > 0)
    counts += fmt::format(", {} kernel-only", with_commas(quality.kernel_only()));
  for (auto [name, count] :
       std::vector<std::pair<std::string, u64>>(profile.counters.begin(), profile.counters.end())) {
    std::replace(name.begin(), name.end(), '_', ' ');
    if (count == 1 && name.ends_with('s')) name.pop_back();
    if (count > 0) counts += fmt::format(", {} {}", with_commas(count), name);
  }
  if (quality.samples() > 0)
    counts += fmt::format("; {}; deepest stack {}", quality.shares(), counted(quality.max_depth(), "frame"));
  return counts;
}

void print_summary(const Profile& profile, const StackQuality& quality) {
  print_message(summary_line(profile, quality));
  for (const auto& [group, counts] : quality.groups()) {
    const std::string of_group = &counts == &quality.headline() ? "" : fmt::format(" of {}", group);
    for (const StackEnd reason : counts.reasons()) {
      const StackEndText& text = describe(reason);
      const u64 count = counts.ended(reason);
      const std::string share =
          format_share(static_cast<double>(count), static_cast<double>(counts.with_user_side()));
      print_line("  ", fmt::format("{} truncated ({}{}), {}: {}. {}", with_commas(count), share, of_group,
                                   text.name, text.cause, remedy_for(reason, profile)));
    }
  }
  print_notes(profile);
}

}  // namespace rootward
