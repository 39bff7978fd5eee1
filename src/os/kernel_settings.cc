#include "os/kernel_settings.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "os/file.h"
#include "os/process_status.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace rootward {
namespace {

bool path_exists(const char* path) { return ::access(path, F_OK) == 0; }

void detect_hypervisor([[maybe_unused]] KernelSettings& settings) {
#if defined(__x86_64__)
  u32 words[4];
  __cpuid(1, words[0], words[1], words[2], words[3]);
  settings.in_guest = words[2] >> 31 != 0;
  if (!settings.in_guest) return;
  __cpuid(0x40000000, words[0], words[1], words[2], words[3]);
  const std::string_view signature(reinterpret_cast<const char*>(words + 1), 12);
  constexpr std::pair<std::string_view, const char*> kKnown[] = {
      {"KVM", "KVM"}, {"Xen", "Xen"}, {"VMware", "VMware"}, {"Microsoft", "Hyper-V"}, {"TCG", "QEMU"}};
  for (const auto& [prefix, name] : kKnown)
    if (signature.starts_with(prefix)) settings.hypervisor = name;
#endif
}

// The first user namespace maps all ids to themselves.
bool is_in_user_namespace() {
  const Result<std::string> map = read_file("/proc/self/uid_map");
  return map && map->find("4294967295") == std::string::npos;
}

}  // namespace

std::string sysctl_path(std::string_view name) {
  std::string path(name);
  std::replace(path.begin(), path.end(), '.', '/');
  return "/proc/sys/" + path;
}

std::optional<i64> read_sysctl(std::string_view name) {
  const Result<std::string> text = read_file(sysctl_path(name));
  if (!text || text->empty()) return std::nullopt;
  return std::strtoll(text->c_str(), nullptr, 10);
}

std::string sysctl_command(std::string_view name, i64 value) {
  return fmt::format("sudo sysctl -w {}={}", name, value);
}

std::optional<std::vector<int>> parse_cpu_list(std::string_view text) {
  constexpr u64 kMostCpus = 1 << 16;
  std::vector<int> cpus;
  for (const std::string_view range : split(trim(text), ',')) {
    const std::size_t dash = range.find('-');
    const auto first = parse_unsigned(range.substr(0, dash));
    const auto last = parse_unsigned(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= kMostCpus) return std::nullopt;
    for (u64 cpu = *first; cpu <= *last; ++cpu) cpus.push_back(static_cast<int>(cpu));
  }
  std::sort(cpus.begin(), cpus.end());
  cpus.erase(std::unique(cpus.begin(), cpus.end()), cpus.end());
  return cpus.empty() ? std::nullopt : std::optional(cpus);
}

std::vector<int> online_cpus() {
  const Result<std::string> online = read_file("/sys/devices/system/cpu/online");
  const std::string list = online ? *online : fmt::format("0-{}", ::sysconf(_SC_NPROCESSORS_ONLN) - 1);
  return parse_cpu_list(list).value_or(std::vector{0});
}

std::vector<int> present_cpus() {
  const Result<std::string> present = read_file("/sys/devices/system/cpu/present");
  const auto cpus = present ? parse_cpu_list(*present) : std::nullopt;
  return cpus ? *cpus : online_cpus();
}

// The kernel removes that folder with the CPU, and never uses an inode number twice.
u64 cpu_incarnation(int cpu) {
  struct stat status {};
  const std::string path = fmt::format("/sys/devices/system/cpu/cpu{}/topology", cpu);
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

KernelSettings KernelSettings::read() {
  KernelSettings settings;
  utsname names{};
  ::uname(&names);
  // uname() can be told to lie, as under setarch.
  const Result<std::string> release = read_file(sysctl_path("kernel.osrelease"));
  settings.release = release ? std::string(trim(*release)) : names.release;
  settings.machine = names.machine;
  settings.host = names.nodename;
  const std::optional<i64> paranoid = read_sysctl("kernel.perf_event_paranoid");
  settings.has_perf_events = paranoid || !path_exists("/proc/sys/kernel");
  settings.paranoid = paranoid.value_or(settings.paranoid);
  settings.max_stack = read_sysctl(kMaxStackSysctl).value_or(settings.max_stack);
  settings.max_contexts =
      read_sysctl("kernel.perf_event_max_contexts_per_stack").value_or(settings.max_contexts);
  settings.max_sample_rate =
      read_sysctl("kernel.perf_event_max_sample_rate").value_or(settings.max_sample_rate);
  settings.mlock_kb = read_sysctl("kernel.perf_event_mlock_kb").value_or(settings.mlock_kb);
  settings.balances_numa = read_sysctl(kNumaBalancingSysctl).value_or(0) != 0;
  if (rlimit limit{}; ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    settings.memlock_limit = limit.rlim_cur;
  settings.cpus = online_cpus().size();
  settings.in_user_namespace = is_in_user_namespace();
  const ProcessStatus status("self");
  if (!settings.in_user_namespace) settings.capabilities = status.last_number("CapEff", 16).value_or(0);
  settings.under_seccomp = status.field("Seccomp") == "2";
  settings.in_container =
      settings.in_user_namespace || path_exists("/.dockerenv") || path_exists("/run/.containerenv") ||
      std::getenv("KUBERNETES_SERVICE_HOST") != nullptr || std::getenv("container") != nullptr;
  detect_hypervisor(settings);
  return settings;
}

bool KernelSettings::may_monitor() const {
  return has_capability(CAP_PERFMON) || has_capability(CAP_SYS_ADMIN);
}

bool KernelSettings::is_at_least(int major, int minor) const {
  char* rest = nullptr;
  const long found_major = std::strtol(release.c_str(), &rest, 10);
  return found_major != major ? found_major > major
                              : *rest == '.' && std::strtol(rest + 1, nullptr, 10) >= minor;
}

std::optional<u64> KernelSettings::lockable_bytes() const {
  if (paranoid < 0 || has_capability(CAP_IPC_LOCK) || !memlock_limit) return std::nullopt;
  return mlock_kb * 1024 * cpus + *memlock_limit;
}

}  // namespace rootward
