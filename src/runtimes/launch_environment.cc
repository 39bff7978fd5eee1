#include "runtimes/launch_environment.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/text.h"
#include "binary/mapped_file.h"
#include "binary/process_view.h"
#include "runtimes/leftovers.h"
#include "runtimes/v8/flags.h"
#include "runtimes/v8/isolate_logs.h"

namespace rootward {
namespace {

std::string environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// With the interpreter flag, that profiler's signal handler takes a lock, and may deadlock the program.
bool starts_v8_profiler(const std::string& words) {
  return words.ends_with("--prof") || words.find("--prof ") != words.npos ||
         words.find("--cpu-prof") != words.npos;
}

bool is_python_with_trampolines(std::string_view file_name) {
  if (file_name.starts_with("lib")) file_name.remove_prefix(3);
  return file_name.starts_with("python3.") && parse_unsigned(file_name.substr(8, 2)) >= 12U;
}

}  // namespace

// "PID USER" or an absolute path, each ended by a zero. Only the pages that are written take memory.
struct LaunchEnvironment::Journal {
  std::atomic<std::size_t> size;
  char text[16 << 20];
};

LaunchEnvironment::LaunchEnvironment(const std::vector<std::string>& command, bool uses_bpf) {
  const auto command_has = [&command](std::string_view text) {
    return std::any_of(command.begin(), command.end(),
                       [text](const std::string& word) { return word.find(text) != std::string::npos; });
  };

  // A map that the user asked for is the user's to keep.
  std::string options = environment_value(kNodeVariable);
  asked_node_ = !command_has(v8::kMapFlag) && options.find(v8::kMapFlag) == std::string::npos;
  options += fmt::format("{}{}", options.empty() ? "" : " ", v8::kMapFlag);
  if (!starts_v8_profiler(options) && std::none_of(command.begin(), command.end(), starts_v8_profiler))
    options += fmt::format(" {}", v8::kInterpreterFlag);
  variables_.emplace_back(kNodeVariable, options);

  const bool has_option =
      std::find(command.begin(), command.end(), "perf") != command.end() || command_has("-Xperf");
  asked_python_ = !uses_bpf && !has_option && std::getenv("PYTHONPERFSUPPORT") == nullptr;
  if (asked_python_) variables_.emplace_back("PYTHONPERFSUPPORT", "1");

  void* const shared = ::mmap(nullptr, sizeof(Journal), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (shared != MAP_FAILED) journal_ = static_cast<Journal*>(shared);
}

void LaunchEnvironment::write_down(std::string_view entry) {
  if (journal_ == nullptr || entry.size() >= sizeof journal_->text - journal_->size) return;
  entry.copy(journal_->text + journal_->size, entry.size());
  journal_->size += entry.size() + 1;
}

void LaunchEnvironment::on_mapping(const MappingEvent& mapping) {
  const std::string_view name = base_name(mapping.file.path);
  saw_python_ |= is_python_with_trampolines(name);
  // With --jitless, node has a map but no anonymous code.
  const bool is_node = name == "node" || name.starts_with("libnode.so");
  if (!(is_node || is_anonymous(mapping.file.path)) || compilers_.contains(mapping.pid)) return;
  const u32 user = compilers_[mapping.pid] = view_of(mapping)->user();
  write_down(fmt::format("{} {}", mapping.pid, user));
  if (const std::string folder = real_path(fmt::format("/proc/{}/cwd", mapping.pid));
      !folder.starts_with("/proc/") && folders_.insert(folder).second)
    write_down(folder);
}

std::string LaunchEnvironment::note() const {
  if (!asked_python_ || !saw_python_) return {};
  return "Python ran with PYTHONPERFSUPPORT=1, which names its functions but puts each call on the C stack. "
         "If deep recursion fails or crashes, set PYTHONPERFSUPPORT=0, or record as root without "
         "--call-graph.";
}

bool LaunchEnvironment::remove_map(i32 pid, u32 owner) const {
  bool is_v8 = false;
  remove_leftover(open_folder(real_path("/tmp")), fmt::format("perf-{}.map", pid), owner, 256,
                  [&](std::string_view start) {
                    is_v8 = start.find(" Builtin:") != std::string_view::npos;
                    return is_v8 ? asked_node_
                                 : asked_python_ && start.find(" py::") != std::string_view::npos;
                  });
  return is_v8;
}

void LaunchEnvironment::tidy_up() const {
  std::map<i32, u32> compilers = compilers_;
  std::set<std::string> folders = folders_;
  if (journal_ != nullptr)
    for (std::string_view entry : split({journal_->text, journal_->size}, '\0')) {
      if (entry.starts_with('/'))
        folders.emplace(entry);
      else if (const auto pid = parse_unsigned(take_word(entry)))
        compilers.emplace(*pid, parse_unsigned(take_word(entry)).value_or(0));
    }
  std::map<i32, u32> engines;
  for (const auto& [pid, user] : compilers)
    if (remove_map(pid, user)) engines.emplace(pid, user);
  if (!engines.empty()) v8::remove_isolate_logs(engines, {folders.begin(), folders.end()});
}

LaunchEnvironment::~LaunchEnvironment() {
  tidy_up();
  if (journal_ != nullptr) ::munmap(journal_, sizeof(Journal));
}

}  // namespace rootward
