#include "output/report/source_files.h"

#include <sys/stat.h>

#include <set>

#include "binary/file_finder.h"
#include "os/line_reader.h"
#include "os/wall_clock.h"

namespace rootward::report {
namespace {

constexpr off_t kLargestSource = 64 << 20;
constexpr u64 kNanosecondsInSecond = 1'000'000'000;

// The path comes from the input, and may name a pipe or a device.
std::optional<std::string> read_source_at(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
      status.st_size > kLargestSource)
    return std::nullopt;
  Result<std::string> content = read_file(path);
  return content ? std::optional(std::move(*content)) : std::nullopt;
}

std::optional<u64> modification_time(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return static_cast<u64>(status.st_mtim.tv_sec) * kNanosecondsInSecond + status.st_mtim.tv_nsec;
}

// Known only while the recorded build is still at its path.
std::optional<u64> build_time(const FrameTable& frames, const Module& module) {
  const std::string path(frames.string(module.path));
  if (module.build_id == 0 || !path.starts_with('/')) return std::nullopt;
  const Result<std::shared_ptr<Binary>> binary = open_binary(path);
  if (!binary || !same_build_id((*binary)->identity().build_id, frames.string(module.build_id)))
    return std::nullopt;
  return modification_time(path);
}

// The latest moment at which the recording can have begun.
u64 recording_time(const ReportSubject& subject) {
  const u64 written = modification_time(subject.name).value_or(~u64{0});
  const auto text = subject.profile.properties.find("started");
  const auto started =
      text != subject.profile.properties.end() ? parse_wall_time(text->second) : std::nullopt;
  // That text has whole seconds.
  return started ? std::min(written, *started + kNanosecondsInSecond) : written;
}

std::string_view how_modified(const ReportSubject& subject, std::string_view path) {
  const FrameTable& frames = subject.profile.frames;
  std::set<ModuleId> modules;
  for (FrameId frame = 0; frame < frames.frame_count(); ++frame)
    for (const SourceLine& line : frames.lines(frame))
      if (frames.string(line.file) == path) modules.insert(frames.function(line.function).module);
  const u64 modified = modification_time(std::string(path)).value_or(0);
  for (const ModuleId module : modules) {
    const std::optional<u64> built = build_time(frames, frames.module(module));
    if (modified > (built ? *built : recording_time(subject)))
      return built ? "modified after the build" : "modified after the recording began";
  }
  return {};
}

}  // namespace

SourceText read_source(const ReportSubject& subject, std::string_view path, const std::string& folder) {
  std::optional<std::string> content;
  for (std::string_view tail = path; !folder.empty() && !content && !tail.empty();) {
    content = read_source_at(folder + "/" + std::string(tail));
    tail.remove_prefix(std::min(tail.find('/'), tail.size() - 1) + 1);
  }
  SourceText source;
  if (!content && (content = read_source_at(std::string(path))))
    source.modified = how_modified(subject, path);
  if (!content || !source.modified.empty()) return source;
  for (std::string_view text = *content; !text.empty();) {
    std::string& line = source.lines.emplace_back();
    for (const char letter : take_line(text))
      line.append(letter == '\t' ? 4 - line.size() % 4 : 1, letter == '\t' ? ' ' : letter);
  }
  return source;
}

}  // namespace rootward::report
