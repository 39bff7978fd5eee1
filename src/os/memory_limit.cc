#include "os/memory_limit.h"

#include <malloc.h>
#include <sys/resource.h>

#include "os/process_status.h"

namespace rootward {
namespace {

u64 limit_on(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

}  // namespace

bool has_spare_memory(u64 bytes) {
  constexpr u64 kReserve = 24 << 20;
  static const u64 kAddressSpace = limit_on(RLIMIT_AS);
  static const u64 kData = limit_on(RLIMIT_DATA);
  if (kAddressSpace == RLIM_INFINITY && kData == RLIM_INFINITY) return true;
  const ProcessStatus status("self");
  const auto fits = [&](std::string_view field, u64 limit) {
    return status.last_number(field).value_or(0) * 1024 + bytes + kReserve <= limit;
  };
  return fits("VmSize", kAddressSpace) && fits("VmData", kData);
}

// glibc would set aside 64 MiB of address space for each thread.
void fit_allocator_to_memory_limit() {
  if (limit_on(RLIMIT_AS) != RLIM_INFINITY) ::mallopt(M_ARENA_MAX, 1);
}

}  // namespace rootward
