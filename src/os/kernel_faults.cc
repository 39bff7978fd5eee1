#include "os/kernel_faults.h"

#include <cstdio>

#include "base/text.h"
#include "os/file.h"

namespace rootward {
namespace {

std::array<u32, 3> leading_version(std::string_view text) {
  std::array<u32, 3> version{};
  std::sscanf(std::string(text).c_str(), "%u.%u.%u", version.data(), &version[1], &version[2]);
  return version;
}

}  // namespace

std::array<u32, 3> upstream_version(std::string_view release, std::string_view build,
                                    std::string_view signature) {
  std::array<u32, 3> version = leading_version(release);
  for (const std::string_view text : {build, signature})
    for (const std::string_view word : split(trim(text), ' '))
      if (const auto other = leading_version(word); other[0] == version[0] && other[1] == version[1])
        version = std::max(version, other);
  return version;
}

bool checks_user_copies_under_lock(const std::array<u32, 3>& version) {
  using Version = std::array<u32, 3>;
  return (version >= Version{5, 19, 0} && version < Version{6, 1, 36}) ||
         (version >= Version{6, 2, 0} && version < Version{6, 3, 10});
}

bool can_deadlock_reading_user_memory(const KernelSettings& kernel) {
  if (!checks_user_copies_under_lock(upstream_version(kernel.release,
                                                      read_file_or_empty(sysctl_path("kernel.version")),
                                                      read_file_or_empty("/proc/version_signature"))))
    return false;
  const std::string symbols = read_file_or_empty("/proc/kallsyms");
  return symbols.empty() || symbols.find(" __check_object_size\n") != std::string::npos;
}

}  // namespace rootward
