// The kernel's settings, and our privileges, as far as they bear on recording.
#pragma once

#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace rootward {

constexpr const char* kMaxStackSysctl = "kernel.perf_event_max_stack";
constexpr const char* kNumaBalancingSysctl = "kernel.numa_balancing";

std::string sysctl_path(std::string_view name);
std::optional<i64> read_sysctl(std::string_view name);

// "sudo sysctl -w NAME=VALUE".
std::string sysctl_command(std::string_view name, i64 value);

// "0-3,8" as numbers; nothing if it is malformed.
std::optional<std::vector<int>> parse_cpu_list(std::string_view text);
std::vector<int> online_cpus();

// Includes the CPUs that are offline now and may come online.
std::vector<int> present_cpus();

// Changes each time that the CPU comes online. 0 while it is offline, or if that cannot be told.
u64 cpu_incarnation(int cpu);

struct KernelSettings {
  static KernelSettings read();

  bool has_capability(int number) const { return (capabilities >> number & 1) != 0; }
  bool may_monitor() const;  // CAP_PERFMON or CAP_SYS_ADMIN.
  bool is_at_least(int major, int minor) const;

  // The contiguous bytes that the kernel allocates for each CPU if perf_event_max_stack is `depth`.
  u64 chain_memory(u64 depth) const { return 32 * (1 + depth + max_contexts); }

  // The largest perf_event_max_stack for which that allocation can succeed.
  u64 deepest_allocatable() const { return (4 << 20) / 32 - 1 - max_contexts; }

  // How many bytes of rings an ordinary user may map; nothing if there is no limit for us.
  std::optional<u64> lockable_bytes() const;

  std::string release;
  std::string machine;
  std::string host;
  bool has_perf_events = true;
  i64 paranoid = 2;
  u64 max_stack = 127;
  u64 max_contexts = 8;
  u64 max_sample_rate = 100'000;
  u64 mlock_kb = 516;
  bool balances_numa = false;
  std::optional<u64> memlock_limit;  // Nothing if unlimited.
  u64 cpus = 1;
  u64 capabilities = 0;  // None in a user namespace, where perf events ignore them.
  bool in_user_namespace = false;
  bool under_seccomp = false;
  bool in_container = false;
  bool in_guest = false;
  std::string hypervisor;  // "KVM", "Xen" and so on, where it is known.
};

}  // namespace rootward
