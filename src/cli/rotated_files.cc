#include "cli/rotated_files.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>

#include "base/text.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "formats/pprof/pprof.h"
#include "formats/recording/recording.h"
#include "os/folder.h"
#include "os/wall_clock.h"

namespace rootward {
namespace {

constexpr u64 kShortestPeriod = 100'000'000;
constexpr std::string_view kStampShape = "00000000T000000.000Z";

// Marks the recording of a period that is not over, so that no one ships it yet.
constexpr std::string_view kUnfinished = ".partial";

bool starts_with_stamp(std::string_view text) {
  return text.size() >= kStampShape.size() && std::equal(kStampShape.begin(), kStampShape.end(), text.begin(),
                                                         [](unsigned char shape, unsigned char letter) {
                                                           return shape == '0' ? std::isdigit(letter) != 0
                                                                               : letter == shape;
                                                         });
}

bool is_plain_letter(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
}

// Parca and Pyroscope put an event's name between colons.
void give_plain_names(std::vector<Event>& events) {
  std::set<std::string> taken;
  for (Event& event : events) {
    std::replace_if(event.name.begin(), event.name.end(), std::not_fn(is_plain_letter), '_');
    while (!taken.insert(event.name).second) event.name += '_';
  }
}

}  // namespace

void RotatedFiles::declare(Arguments& arguments) {
  const auto parse_length = [this](const std::string& text) -> Result<> {
    length_ = parse_duration(text).value_or(0);
    if (length_ >= kShortestPeriod) return {};
    return Error{"'" + text + "' is not a length of time of 100ms or more", "Write it as 60s, 5m or 1h."};
  };
  arguments.group("Long runs");
  arguments.option("--rotate", "TIME", parse_length,
                   "Write a file for each period of this length; -o may be a folder");
  arguments.number("--keep", "N", keep_, "With --rotate: remove all but the newest N periods");
  arguments.choice("--format", {"rootward", "pprof"}, format_,
                   "With --rotate: the files' format (pprof if -o ends in .pb.gz or .pprof)");
}

Result<std::optional<Rotation>> RotatedFiles::rotation(const std::string& output) {
  if (length_ == 0 && keep_) return usage_error("--keep needs --rotate", "Add --rotate 60s.");
  if (format_.empty() && (output.ends_with(".pb.gz") || output.ends_with(".pprof"))) format_ = "pprof";
  if (length_ == 0 && format_ == "pprof")
    return usage_error("recording as pprof needs --rotate",
                       "For one file: rootward export --format pprof -o cpu.pb.gz");
  if (length_ == 0) return std::optional<Rotation>();
  if (keep_ == 0U) return usage_error("--keep must be above 0", "Leave it out to keep every file.");
  if (output == "-")
    return usage_error("--rotate writes files, not to standard output", "Name a folder with -o.");
  choose_names(output);
  return std::optional(Rotation{length_,
                                [this](u64 start) {
                                  return fmt::format("{}{}{}{}{}", folder_, prefix_, wall_time_stamp(start),
                                                     extension_, kUnfinished);
                                },
                                [this](const Period& period) { return finish(period); }});
}

void RotatedFiles::choose_names(const std::string& output) {
  struct stat status {};
  const bool is_folder =
      output.ends_with('/') || (::stat(output.c_str(), &status) == 0 && S_ISDIR(status.st_mode));
  const std::string name = is_folder ? kDefaultRecording : std::string(base_name(output));
  folder_ = is_folder ? output : output.substr(0, output.size() - name.size());
  if (is_folder && !folder_.ends_with('/')) folder_ += '/';
  const std::size_t dot = name.ends_with(".pb.gz") ? name.size() - 6 : std::min(name.rfind('.'), name.size());
  prefix_ = name.substr(0, dot) + "-";
  extension_ = name.substr(dot);
  if (format_ == "pprof" && (extension_.empty() || extension_ == ".data")) extension_ = ".pb.gz";
}

Result<> RotatedFiles::finish(const Period& period) {
  const std::string stem = period.path.substr(0, period.path.size() - kUnfinished.size() - extension_.size());
  if (format_ == "pprof") {
    RW_TRY(convert_to_pprof(period, stem));
    ::unlink(period.path.c_str());
  } else if (::rename(period.path.c_str(), (stem + extension_).c_str()) != 0) {
    return system_error("cannot rename " + period.path, errno,
                        "Leave files ending in .partial where they are.");
  }
  remove_oldest(stem.substr(stem.size() - kStampShape.size()), period.profile.events);
  announce(period, stem + extension_);
  return {};
}

// A pprof profile has one kind of sample, so each event after the first gets a file named for it.
Result<> RotatedFiles::convert_to_pprof(const Period& period, const std::string& stem) const {
  RW_ASSIGN(InputStream input, InputStream::open(period.path));
  Profile profile;
  Tally tally(profile);
  RW_TRY(read_recording(input, profile, tally));
  give_plain_names(profile.events);
  // The first comes last: once it is there, the period is whole.
  for (std::size_t event = std::max<std::size_t>(profile.events.size(), 1); event-- > 0;) {
    if (event > 0 && tally.of(event).samples.empty()) continue;
    const std::string path = stem + (event > 0 ? "." + profile.events[event].name : "") + extension_;
    RW_ASSIGN(OutputFile out, OutputFile::create(path, {}, 0600));
    PprofSpan span{period.duration, period.start};
    if (event < profile.events.size()) span.event = event;
    // Lost samples are of no event in particular, and are counted once.
    profile.lost = event == 0 ? period.profile.lost : 0;
    write_pprof(profile, tally.of(event).samples, span, out);
    RW_TRY(out.commit());
  }
  return {};
}

// Files of earlier runs count too, or each restart would leave its own behind.
void RotatedFiles::remove_oldest(const std::string& newest_stamp, std::vector<Event> events) const {
  if (!keep_) return;
  std::set<std::string, std::less<>> endings{extension_, extension_ + std::string(kUnfinished)};
  give_plain_names(events);
  for (const Event& event : events)
    if (format_ == "pprof") endings.insert("." + event.name + extension_);
  std::map<std::string, std::vector<std::string>> periods;
  for (const std::string& entry : names_in(folder_.empty() ? "." : folder_)) {
    std::string_view name = entry;
    if (!name.starts_with(prefix_) || !starts_with_stamp(name.substr(prefix_.size()))) continue;
    const std::string stamp(name.substr(prefix_.size(), kStampShape.size()));
    name.remove_prefix(prefix_.size() + kStampShape.size());
    if (stamp < newest_stamp && endings.contains(name)) periods[stamp].push_back(folder_ + entry);
  }
  for (; periods.size() >= *keep_; periods.erase(periods.begin()))
    for (const std::string& path : periods.begin()->second) ::unlink(path.c_str());
}

// One line a period, for a service's log. A note is told when it first holds.
void RotatedFiles::announce(const Period& period, const std::string& path) {
  print_message("wrote " + path + ": " + summary_line(period.profile, period.quality));
  constexpr std::size_t kMostRemembered = 1000;
  if (told_.size() > kMostRemembered) told_.clear();
  for (const std::string& note : period.profile.notes)
    if (told_.insert(note).second) print_message("note: " + note);
}

}  // namespace rootward
