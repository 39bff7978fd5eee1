#include "os/open_failure.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"

namespace rootward {
namespace {

constexpr const char* kParanoidSysctl = "kernel.perf_event_paranoid";

bool needs_pmu(const perf_event_attr& attribute) {
  return attribute.type == PERF_TYPE_HARDWARE || attribute.type == PERF_TYPE_HW_CACHE ||
         attribute.type == PERF_TYPE_RAW;
}

std::string container_advice() {
  return "In a container, start it with the capabilities that its seccomp profile asks for, such as:\n"
         "  docker run --cap-add PERFMON --cap-add BPF --cap-add SYS_PTRACE ...\n"
         "or record from the host with -p PID or -G CGROUP.";
}

Error explain_refusal(const OpenFailure& failure, const KernelSettings& kernel, const std::string& what) {
  const bool whole_cpu = failure.scope.pid == -1 || failure.scope.is_cgroup;
  const i64 needed = whole_cpu ? 0 : failure.attribute.exclude_kernel != 0 ? 2 : 1;
  // Debian's level 3 yields to CAP_SYS_ADMIN only, and shows as EACCES.
  const bool is_paranoid = kernel.paranoid > 2 ? !kernel.has_capability(CAP_SYS_ADMIN)
                                               : kernel.paranoid > needed && !kernel.may_monitor();
  if (kernel.under_seccomp && failure.code != EACCES)
    return {what +
                ": a seccomp filter forbids perf_event_open, as container runtimes do without CAP_PERFMON or "
                "CAP_SYS_ADMIN",
            container_advice()};
  if (is_paranoid) {
    const char* forbidden = kernel.paranoid > 2 ? "all profiling without CAP_SYS_ADMIN"
                            : whole_cpu         ? "recording whole CPUs or cgroups without CAP_PERFMON"
                                                : "sampling the kernel without CAP_PERFMON";
    return {fmt::format("{}: {} is {}, which forbids {}", what, kParanoidSysctl, kernel.paranoid, forbidden),
            fmt::format("Run under sudo (--user NAME keeps the command itself unprivileged), or allow it to "
                        "all users:\n  {}{}",
                        sysctl_command(kParanoidSysctl, needed),
                        kernel.in_container ? "\n" + container_advice() : "")};
  }
  if (failure.scope.pid > 0 && !kernel.may_monitor())
    return {fmt::format("{}: {} belongs to another user, or has privileges that you lack", what,
                        failure.scope.pid),
            "Run under sudo, or as that user."};
  return system_error(
      what + ": a security policy (SELinux, AppArmor, lockdown or seccomp) refuses it", failure.code,
      kernel.in_container ? container_advice() : "The kernel's log or the audit log names the policy.");
}

Error explain_no_lbr(const OpenFailure& failure, const KernelSettings& kernel) {
  const std::string remedy =
      "LBR holds only 4 to 32 frames; leave out --call-graph to get whole stacks on any machine.";
  if (!needs_pmu(failure.attribute))
    return {fmt::format("--call-graph lbr needs a hardware event, such as cycles, and {} is a software event",
                        failure.event_name),
            remedy};
  if (kernel.in_guest)
    return {
        "--call-graph lbr needs a hardware event with branch records, which this virtual machine does not "
        "have",
        remedy + "\n" + guest_pmu_advice(kernel)};
  return {
      "--call-graph lbr needs a hardware event with call-stack branch records, which this processor does not "
      "have",
      remedy};
}

Error explain_no_pmu(const KernelSettings& kernel, const std::string& what) {
  const std::string remedy = "Use -e cpu-clock, which works everywhere.";
  if (kernel.in_guest)
    return {what + ": this virtual machine has no PMU (hardware counters) that can sample it",
            remedy + "\n" + guest_pmu_advice(kernel)};
  return {what + ": this processor has no PMU (hardware counters) that can sample it", remedy};
}

Error explain_too_many_files(const KernelSettings& kernel, const std::string& what) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return {fmt::format("{}: too many open files; each event takes a descriptor for each thread on each of {} "
                      "CPUs, and the limit is {}",
                      what, kernel.cpus, limit.rlim_cur),
          "Raise it with 'ulimit -n 1048576' (as root), or record fewer threads with -t, or use -a or -G, "
          "which need one for each CPU."};
}

Error explain_frequency(const OpenFailure& failure, const KernelSettings& kernel) {
  const auto wanted = static_cast<i64>(failure.attribute.sample_freq);
  return {fmt::format("{} Hz is above kernel.perf_event_max_sample_rate, which is {}", wanted,
                      kernel.max_sample_rate),
          fmt::format("Use -F {} or less, or raise the limit, which the kernel lowers by itself when samples "
                      "are slow:\n  {}",
                      kernel.max_sample_rate, sysctl_command("kernel.perf_event_max_sample_rate", wanted))};
}

}  // namespace

Error explain_open_failure(const OpenFailure& failure, const KernelSettings& kernel) {
  const perf_event_attr& attribute = failure.attribute;
  const std::string what =
      failure.event_name.empty() ? "cannot record" : "cannot record " + failure.event_name;
  const int code = failure.code;
  if (code == EACCES || code == EPERM || (code == ENOSYS && kernel.under_seccomp && kernel.has_perf_events))
    return explain_refusal(failure, kernel, what);
  if (code == ENOSYS)
    return {what + ": this kernel has no perf events",
            "Use a kernel built with CONFIG_PERF_EVENTS; sandboxes such as gVisor have none."};
  if (code == EMFILE || code == ENFILE) return explain_too_many_files(kernel, what);
  if (code == EOVERFLOW) return explain_depth_over_limit(attribute.sample_max_stack, kernel);
  if (code == ENOMEM && (attribute.sample_type & PERF_SAMPLE_CALLCHAIN) != 0)
    return explain_chain_memory(kernel);
  if (code == EINVAL && attribute.freq != 0 && attribute.sample_freq > kernel.max_sample_rate)
    return explain_frequency(failure, kernel);
  if ((attribute.sample_type & PERF_SAMPLE_BRANCH_STACK) != 0) return explain_no_lbr(failure, kernel);
  if (attribute.type == PERF_TYPE_BREAKPOINT)
    return system_error(what, code,
                        code == ENOSPC ? "The processor has four breakpoint registers; watch fewer addresses."
                                       : "A breakpoint covers 1, 2, 4 or 8 aligned bytes, and on x86 cannot "
                                         "watch reads alone: use :w or :rw.");
  if (needs_pmu(attribute) && code == EBUSY)
    return {what + ": another program holds the PMU", "Stop it, or use -e cpu-clock."};
  if (needs_pmu(attribute)) return explain_no_pmu(kernel, what);
  if (failure.scope.is_cgroup)
    return system_error(
        what + " in that cgroup", code,
        "It must be of version 1's perf_event controller, or of version 2 with some controller on:\n"
        "  echo +cpu >/sys/fs/cgroup/cgroup.subtree_control");
  return system_error(what, code, "'rootward doctor' says what this machine can do.");
}

std::optional<Error> perf_events_obstacle(const KernelSettings& kernel) {
  perf_event_attr attribute = base_attribute(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
  attribute.exclude_kernel = attribute.exclude_hv = 1;
  const int code = probe_perf_event(attribute);
  if (code != EACCES && code != EPERM && code != ENOSYS && code != ENODEV) return std::nullopt;
  if (!kernel.has_perf_events)
    return Error{"this kernel has no perf events", "Use a kernel built with CONFIG_PERF_EVENTS."};
  if (kernel.under_seccomp && code != EACCES)
    return Error{"a seccomp filter forbids perf_event_open",
                 "Allow it and bpf, as docker run --cap-add PERFMON --cap-add BPF does."};
  if (kernel.paranoid > 2 && !kernel.has_capability(CAP_SYS_ADMIN))
    return Error{fmt::format("{} is {}", kParanoidSysctl, kernel.paranoid), "Run under sudo."};
  return Error{"a security policy forbids perf_event_open", "The kernel's log or the audit log names it."};
}

std::optional<Error> bpf_filter_obstacle(const KernelSettings& kernel) {
  // The kernel itself finds this command invalid, unless it is an old one that forbids all to ordinary users.
  constexpr long kNoCommand = -1;
  if (!kernel.under_seccomp || ::syscall(SYS_bpf, kNoCommand, nullptr, 0) >= 0 || errno == EINVAL)
    return std::nullopt;
  return Error{"a seccomp filter forbids the bpf system call",
               "Allow it, as docker run --cap-add PERFMON --cap-add BPF does, and run as root."};
}

Error explain_ring_failure(u64 ring_bytes, const KernelSettings& kernel) {
  return {fmt::format("cannot lock {} of ring for each of {} CPUs: the locked-memory limit is {} KiB a CPU "
                      "for all of a user's "
                      "recordings (kernel.perf_event_mlock_kb), plus {} (ulimit -l)",
                      format_size(ring_bytes), kernel.cpus, kernel.mlock_kb,
                      kernel.memlock_limit ? format_size(*kernel.memlock_limit) : "no limit"),
          "End your other recordings, raise 'ulimit -l', run under sudo, or:\n  " +
              sysctl_command("kernel.perf_event_mlock_kb", 4096)};
}

Error explain_depth_over_limit(u64 depth, const KernelSettings& kernel) {
  return {fmt::format("--max-stack {} is above {}, which is {}", depth, kMaxStackSysctl, kernel.max_stack),
          fmt::format("Add --raise-limit to raise it for this run (as root), or raise it for good:\n  {}\n"
                      "Without --call-graph fp there is no such limit.",
                      sysctl_command(kMaxStackSysctl,
                                     static_cast<i64>(std::min(depth, kernel.deepest_allocatable()))))};
}

Error explain_chain_memory(const KernelSettings& kernel) {
  const u64 bytes = kernel.chain_memory(kernel.max_stack);
  return {fmt::format("the kernel cannot allocate its call-chain buffers (ENOMEM): {} is {}, which takes {} "
                      "bytes ({}) of contiguous memory "
                      "for each CPU, and {}",
                      kMaxStackSysctl, kernel.max_stack, with_commas(bytes), format_size(bytes),
                      kernel.max_stack > kernel.deepest_allocatable() ? "it never allocates more than 4 MiB"
                                                                      : "memory is too fragmented"),
          "Lower it; a record holds little more than 8,000 frames anyway:\n  " +
              sysctl_command(kMaxStackSysctl, std::min<i64>(8000, static_cast<i64>(kernel.max_stack / 2)))};
}

std::string guest_pmu_advice(const KernelSettings& kernel) {
  if (kernel.hypervisor == "Xen") return "The host must boot Xen with vpmu=on, or vpmu=bts for BTS.";
  if (kernel.hypervisor == "VMware")
    return "The host must turn on virtualised CPU performance counters for this machine.";
  if (kernel.hypervisor == "Hyper-V")
    return "The host must run Set-VMProcessor -Perfmon pmu,lbr,ipt for this machine.";
  return "The host must pass its PMU through: for KVM, QEMU's -cpu host,pmu=on (and kvm_intel.pt_mode=1 for "
         "PT); for Xen, vpmu=on "
         "(vpmu=bts for BTS); in a cloud, an instance type that has one.";
}

}  // namespace rootward
