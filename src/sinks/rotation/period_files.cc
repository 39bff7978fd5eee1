#include "sinks/rotation/period_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <set>

#include "analysis/tally.h"
#include "formats/pprof/pprof.h"
#include "formats/recording/recording.h"
#include "os/folder.h"
#include "os/wall_clock.h"

namespace rootward {
namespace {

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

PeriodFiles::PeriodFiles(const RotationOptions& options) : as_pprof_(options.as_pprof), keep_(options.keep) {
  const std::string& output = options.output;
  struct stat status {};
  const bool is_folder =
      output.ends_with('/') || (::stat(output.c_str(), &status) == 0 && S_ISDIR(status.st_mode));
  const std::string name = is_folder ? "rootward.data" : std::string(base_name(output));
  folder_ = is_folder ? output : output.substr(0, output.size() - name.size());
  if (is_folder && !folder_.ends_with('/')) folder_ += '/';
  const std::size_t dot = name.ends_with(".pb.gz") ? name.size() - 6 : std::min(name.rfind('.'), name.size());
  prefix_ = name.substr(0, dot) + "-";
  extension_ = name.substr(dot);
  if (as_pprof_ && (extension_.empty() || extension_ == ".data")) extension_ = ".pb.gz";
}

std::string PeriodFiles::stem_of(u64 start) const { return folder_ + prefix_ + wall_time_stamp(start); }

std::string PeriodFiles::unfinished_path(u64 start) const {
  return stem_of(start) + extension_ + std::string(kUnfinished);
}

void PeriodFiles::claim(u64 start) { claims_.claim(folder_.empty() ? "." : folder_, wall_time_stamp(start)); }

Result<std::string> PeriodFiles::finish(u64 start, u64 duration, const Profile& facts) const {
  const std::string recorded = unfinished_path(start);
  const std::string path = stem_of(start) + extension_;
  if (as_pprof_) {
    RW_TRY(convert_to_pprof(start, duration, facts.lost));
    ::unlink(recorded.c_str());
  } else if (::rename(recorded.c_str(), path.c_str()) != 0) {
    return system_error("cannot rename " + recorded, errno, "Leave files ending in .partial where they are.");
  }
  remove_oldest(wall_time_stamp(start), facts.events);
  return path;
}

// A pprof profile has one kind of sample, so each event after the first gets a file named for it.
Result<> PeriodFiles::convert_to_pprof(u64 start, u64 duration, u64 lost) const {
  const std::string stem = stem_of(start);
  RW_ASSIGN(InputStream input, InputStream::open(unfinished_path(start)));
  Profile profile;
  Tally tally(profile);
  RW_TRY(read_recording(input, profile, tally));
  give_plain_names(profile.events);
  // The first comes last: once it is there, the period is whole.
  for (std::size_t event = std::max<std::size_t>(profile.events.size(), 1); event-- > 0;) {
    if (event > 0 && tally.of(event).samples.empty()) continue;
    const std::string path = stem + (event > 0 ? "." + profile.events[event].name : "") + extension_;
    RW_ASSIGN(OutputFile out, OutputFile::create(path, {}, 0600));
    PprofSpan span{duration, start};
    if (event < profile.events.size()) span.event = event;
    // Lost samples are of no event in particular, and are counted once.
    profile.lost = event == 0 ? lost : 0;
    write_pprof(profile, tally.of(event).samples, span, out);
    RW_TRY(out.commit());
  }
  return {};
}

// Files of earlier runs count too, or each restart would leave its own behind.
void PeriodFiles::remove_oldest(const std::string& newest_stamp, std::vector<Event> events) const {
  if (!keep_) return;
  std::set<std::string, std::less<>> endings{extension_, extension_ + std::string(kUnfinished)};
  give_plain_names(events);
  for (const Event& event : events)
    if (as_pprof_) endings.insert("." + event.name + extension_);
  std::map<std::string, std::vector<std::string>> periods;
  for (const std::string& entry : names_in(folder_.empty() ? "." : folder_)) {
    std::string_view name = entry;
    if (!name.starts_with(prefix_) || !starts_with_stamp(name.substr(prefix_.size()))) continue;
    const std::string stamp(name.substr(prefix_.size(), kStampShape.size()));
    name.remove_prefix(prefix_.size() + kStampShape.size());
    if (stamp < newest_stamp && endings.contains(name) && !claims_.is_claimed_by_another(stamp))
      periods[stamp].push_back(folder_ + entry);
  }
  for (; periods.size() >= *keep_; periods.erase(periods.begin()))
    for (const std::string& path : periods.begin()->second) ::unlink(path.c_str());
}

}  // namespace rootward
