#include "process/live_process.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.h"
#include "binary/mapped_file.h"
#include "binary/process_view.h"
#include "os/folder.h"
#include "os/process_status.h"

namespace rootward {
namespace {

bool is_remote(const MappingEvent& mapping, const ProcessView& view) {
  const auto holds_it = [&](const RemoteMounts& mounts) {
    return mapping.file.device != 0 ? mounts.has_device(mapping.file.device)
                                    : mounts.device_under(mapping.file.path) != 0;
  };
  return holds_it(*view.remote_mounts()) || (view.has_own_root() && holds_it(*RemoteMounts::own()));
}

// By now the process may have mapped a copy of its text at the same addresses. That can begin with the
// file's headers and build id, and would pass for it.
bool is_stand_in(const UniqueFd& file, const MappingEvent& mapping) {
  struct stat status {};
  std::error_code ignored;
  return ::fstat(file.get(), &status) == 0 && status.st_nlink == 0 &&
         !std::filesystem::read_symlink(map_files_path(mapping), ignored)
              .native()
              .starts_with(mapping.file.path);
}

// Two hexadecimal numbers around `separator`.
std::pair<u64, u64> hex_pair(std::string_view word, char separator) {
  const std::size_t middle = word.find(separator);
  return {parse_unsigned(word.substr(0, middle), 16).value_or(0),
          parse_unsigned(word.substr(middle + 1), 16).value_or(0)};
}

}  // namespace

std::vector<MapsLine> read_process_maps(i32 pid) {
  return parse_process_maps(read_file_or_empty(fmt::format("/proc/{}/maps", pid)), pid);
}

std::vector<MapsLine> parse_process_maps(std::string_view text, i32 pid) {
  std::vector<MapsLine> lines;
  for (std::string_view line : split(text, '\n')) {
    const auto [start, end] = hex_pair(take_word(line), '-');
    const bool is_executable = take_word(line).find('x') != std::string_view::npos;
    const u64 offset = parse_unsigned(take_word(line), 16).value_or(0);
    const auto [device_major, device_minor] = hex_pair(take_word(line), ':');
    const u64 inode = parse_unsigned(take_word(line)).value_or(0);
    const FileIdentity file{std::string(trim(line)), "", makedev(device_major, device_minor), inode};
    lines.push_back({{0, pid, start, end - start, offset, file}, is_executable});
  }
  return lines;
}

std::vector<i32> numbered_entries(const std::string& folder) {
  std::vector<i32> numbers;
  for (const std::string& name : names_in(folder))
    if (const auto number = parse_unsigned(name)) numbers.push_back(static_cast<i32>(*number));
  return numbers;
}

std::vector<i32> threads_of(i32 pid) { return numbered_entries(fmt::format("/proc/{}/task", pid)); }

std::string process_status(const std::string& pid, std::string_view field) {
  return std::string(ProcessStatus(pid).field(field));
}

std::string map_files_path(const MappingEvent& mapping) {
  return fmt::format("/proc/{}/map_files/{:x}-{:x}", mapping.pid, mapping.start,
                     mapping.start + mapping.length);
}

std::shared_ptr<UniqueFd> open_mapped_file(const MappingEvent& mapping) {
  const std::string& path = mapping.file.path;
  if (!path.starts_with('/') || is_anonymous(path)) return nullptr;
  const ProcessView::Ptr view = view_of(mapping);
  if (is_remote(mapping, *view)) return nullptr;
  // The first reaches a deleted file too, but needs privileges; the last works after the process has gone.
  UniqueFd file = open_regular_file(map_files_path(mapping));
  if (file && is_stand_in(file, mapping))
    if (UniqueFd original = view->open(path)) file = std::move(original);
  if (!file && path.ends_with(" (deleted)"))
    file = open_regular_file(fmt::format("/proc/{}/exe", mapping.pid));
  if (!file) file = view->open(path);
  return file ? std::make_shared<UniqueFd>(std::move(file)) : nullptr;
}

std::shared_ptr<UniqueFd> open_mapped_file_to_probe(const MappingEvent& mapping) {
  const ProcessView::Ptr view = view_of(mapping);
  if (!is_remote(mapping, *view)) return open_mapped_file(mapping);
  UniqueFd file = view->open(mapping.file.path);
  return file ? std::make_shared<UniqueFd>(std::move(file)) : nullptr;
}

RunningProcess describe_running_process(i32 pid) {
  RunningProcess process;
  const std::vector<i32> threads = threads_of(pid);
  for (const i32 tid : threads)
    if (const Result<std::string> comm = read_file(fmt::format("/proc/{}/task/{}/comm", pid, tid)))
      process.threads.push_back(
          {.kind = TaskEvent::rename, .pid = pid, .tid = tid, .comm = comm->substr(0, comm->size() - 1)});
  // A main thread that has exited shows no mappings.
  i32 shown_by = pid;
  std::vector<MapsLine> lines = read_process_maps(pid);
  if (lines.empty() && threads.size() > 1) lines = read_process_maps(shown_by = threads.back());
  const ProcessView::Ptr view = lines.empty() ? nullptr : ProcessView::of(shown_by);
  for (MapsLine& line : lines) {
    line.mapping.pid = pid;
    line.mapping.view = view;
    if (line.is_executable) process.mappings.push_back(std::move(line.mapping));
  }
  return process;
}

bool task_exists(i32 tid) { return ::access(fmt::format("/proc/{}", tid).c_str(), F_OK) == 0; }

}  // namespace rootward
