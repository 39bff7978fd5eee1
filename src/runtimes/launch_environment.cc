#include "runtimes/launch_environment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "binary/mapped_file.h"
#include "runtimes/v8/flags.h"
#include "runtimes/v8/isolate_logs.h"

namespace rootward {
namespace {

std::string environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

LaunchEnvironment::LaunchEnvironment(const std::vector<std::string>& command, bool uses_bpf) {
  const auto command_has = [&command](std::string_view text) {
    return std::any_of(command.begin(), command.end(),
                       [text](const std::string& word) { return word.find(text) != std::string::npos; });
  };

  // A map that the user asked for is the user's to keep.
  std::string options = environment_value("NODE_OPTIONS");
  asked_node_ = !command_has(v8::kMapFlag) && options.find(v8::kMapFlag) == std::string::npos;
  options += fmt::format("{}{} {}", options.empty() ? "" : " ", v8::kMapFlag, v8::kInterpreterFlag);
  variables_.emplace_back("NODE_OPTIONS", options);

  const bool has_option =
      std::find(command.begin(), command.end(), "perf") != command.end() || command_has("-Xperf");
  asked_python_ = !uses_bpf && !has_option && std::getenv("PYTHONPERFSUPPORT") == nullptr;
  if (asked_python_) variables_.emplace_back("PYTHONPERFSUPPORT", "1");
}

void LaunchEnvironment::on_mapping(const MappingEvent& mapping) {
  if (!is_anonymous(mapping.file.path) || !compilers_.insert(mapping.pid).second) return;
  if (const std::string folder = real_path(fmt::format("/proc/{}/cwd", mapping.pid));
      !folder.starts_with("/proc/"))
    folders_.insert(folder);
}

bool LaunchEnvironment::remove_map(i32 pid) const {
  const std::string path = fmt::format("/tmp/perf-{}.map", pid);
  const UniqueFd file = open_regular_file(path, O_NOFOLLOW);
  char buffer[256];
  const ssize_t got = ::read(file.get(), buffer, sizeof buffer);
  const std::string_view start(buffer, std::max<ssize_t>(got, 0));
  const bool is_v8 = start.find(" Builtin:") != std::string_view::npos;
  if (is_v8 ? asked_node_ : asked_python_ && start.find(" py::") != std::string_view::npos)
    ::unlink(path.c_str());
  return is_v8;
}

LaunchEnvironment::~LaunchEnvironment() {
  std::set<i32> engines;
  for (const i32 pid : compilers_)
    if (remove_map(pid)) engines.insert(pid);
  if (!engines.empty()) v8::remove_isolate_logs(engines, {folders_.begin(), folders_.end()});
}

}  // namespace rootward
