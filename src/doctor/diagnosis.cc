#include "doctor/diagnosis.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/text.h"
#include "binary/mapped_file.h"
#include "capture/page_tables.h"
#include "capture/ptrace/thread_stopper.h"
#include "collectors/cpu/bpf_sampler.h"
#include "collectors/cpu/kernel_sampler.h"
#include "collectors/cpu/sampling.h"
#include "os/open_failure.h"
#include "os/raised_limit.h"

namespace rootward {
namespace {

constexpr const char* kReportedSysctls[] = {"kernel.perf_event_paranoid",
                                            kMaxStackSysctl,
                                            "kernel.perf_event_max_contexts_per_stack",
                                            "kernel.perf_event_mlock_kb",
                                            "kernel.perf_event_max_sample_rate",
                                            "kernel.perf_cpu_time_max_percent",
                                            "kernel.kptr_restrict",
                                            kNumaBalancingSysctl,
                                            "kernel.unprivileged_bpf_disabled",
                                            "kernel.yama.ptrace_scope"};

perf_event_attr user_event(u32 type, u64 config) {
  perf_event_attr attribute = base_attribute(type, config);
  attribute.sample_period = 1'000'000;
  attribute.exclude_kernel = attribute.exclude_hv = attribute.exclude_callchain_kernel = 1;
  return attribute;
}

perf_event_attr user_clock() { return user_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK); }
perf_event_attr user_cycles() { return user_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES); }

// The event is opened but never enabled.
std::optional<Error> obstacle_to(const perf_event_attr& attribute, const std::string& name = "",
                                 const EventScope& scope = {.pid = 0}) {
  const Result<UniqueFd> event = open_perf_event(attribute, scope, name);
  return event ? std::nullopt : std::optional(event.error());
}

Ability bpf_path() {
  Ability path{"bpf",
               "the whole stack, copied by a BPF program (the default)",
               obstacle_to(user_clock()),
               fmt::format("any depth within {} of stack (--stack-budget)", format_size(kDefaultStackBudget)),
               0,
               kDefaultStackBudget};
  SharedMaps maps;
  const KernelSettings kernel = KernelSettings::read();
  if (!path.obstacle) path.obstacle = bpf_sampling_obstacle(kernel);
  if (!path.obstacle)
    if (const auto loaded = load_sampler_program(
            {.with_kernel_frames = kernel.max_stack <= kernel.deepest_allocatable()}, {}, {}, maps);
        !loaded)
      path.obstacle = loaded.error();
  return path;
}

Ability dump_path() {
  perf_event_attr attribute = user_clock();
  attribute.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attribute.sample_regs_user = perf_register_mask(kHostArch);
  attribute.sample_stack_user = kLargestDump;
  Ability path{"dump",
               "the kernel's stack dump (the default without BPF; --call-graph dwarf)",
               obstacle_to(attribute),
               "64 KiB of stack, and more where the rest can be joined",
               0,
               kLargestDump};
  if (!path.obstacle)
    if (const auto rings = PerfRings::create(online_cpus(), kSmallestSampleRing, kSmallestSampleRing, 1);
        !rings)
      path.obstacle = rings.error();
  return path;
}

Ability ptrace_path() {
  return {
      "ptrace",
      "the whole stack, from a thread stopped for a moment (the default without perf events; --call-graph "
      "ptrace)",
      ptrace_obstacle(),
      fmt::format("any depth within {} of stack, without kernel frames", format_size(kDefaultStackBudget)),
      0,
      kDefaultStackBudget};
}

Ability chain_path(const KernelSettings& kernel) {
  const u64 depth = std::min(kernel.max_stack, kDeepestKernelChain);
  perf_event_attr attribute = user_clock();
  attribute.sample_type = PERF_SAMPLE_CALLCHAIN;
  attribute.sample_max_stack = depth;
  return {"fp", "the kernel's frame-pointer chain (--call-graph fp)", obstacle_to(attribute),
          fmt::format("{} frames, of programs built with frame pointers", with_commas(depth)), depth};
}

Ability lbr_path() {
  perf_event_attr attribute = user_cycles();
  attribute.sample_type = PERF_SAMPLE_BRANCH_STACK;
  attribute.branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK;
  const Result<std::string> entries = read_file("/sys/bus/event_source/devices/cpu/caps/branches");
  const u64 depth = entries ? parse_unsigned(trim(*entries)).value_or(0) : 0;
  return {"lbr", "the processor's last branch records (--call-graph lbr)", obstacle_to(attribute, "cycles"),
          depth != 0 ? fmt::format("{} frames", depth) : "4 to 32 frames", depth};
}

Ability trace_hardware(const std::string& name, const std::string& description,
                       const KernelSettings& kernel) {
  if (::access(("/sys/bus/event_source/devices/intel_" + name).c_str(), F_OK) == 0)
    return {name, description, std::nullopt};
  if (kernel.in_guest)
    return {name, description, Error{"this virtual machine does not have it", guest_pmu_advice(kernel)}};
  return {name, description,
          Error{name == "bts" ? "it needs an Intel processor, and a kernel without page-table isolation"
                              : "it needs an Intel processor"}};
}

// The choice that record makes, and what keeps it from the way before.
void find_default_path(const Ability& bpf, const Ability& dump, const Ability& ptrace, Diagnosis& found) {
  const std::optional<Error> refusal = perf_events_obstacle(found.kernel);
  found.default_path = !bpf.obstacle ? bpf.name : !dump.obstacle ? dump.name : "none";
  if (refusal && !ptrace.obstacle) found.default_path = ptrace.name;
  found.shortfall = refusal ? refusal : dump.obstacle && bpf.obstacle ? dump.obstacle : bpf.obstacle;
}

std::vector<Advice> advise(const Diagnosis& found) {
  const KernelSettings& kernel = found.kernel;
  std::vector<Advice> advice;
  const auto set = [&](bool is_useful, const char* sysctl, i64 value, std::string effect) {
    if (is_useful) advice.push_back({sysctl_command(sysctl, value), std::move(effect)});
  };
  const bool is_ordinary = !kernel.may_monitor();
  const i64 scope = read_sysctl("kernel.yama.ptrace_scope").value_or(0);
  // No privilege gets past a filter.
  const bool is_filtered = bpf_filter_obstacle(kernel).has_value();
  if (is_filtered)
    advice.push_back({"docker run --cap-add PERFMON --cap-add BPF --cap-add SYS_PTRACE ...",
                      "lifts a container's filter, for whole stacks with kernel frames"});
  if (is_ordinary && !is_filtered)
    advice.push_back({"sudo rootward record --user \"$USER\" -- COMMAND",
                      "whole stacks of any depth, with kernel frames"});
  set(kernel.paranoid > 2 && ::geteuid() != 0, "kernel.perf_event_paranoid", 2,
      "lets every user sample their own programs with perf events");
  if (is_ordinary && !is_filtered)
    advice.push_back({"sudo setcap cap_bpf,cap_perfmon,cap_syslog+ep " + real_path("/proc/self/exe"),
                      "the full path without sudo at paranoid level 2, for everyone who may run that file"});
  set(is_ordinary && kernel.paranoid == 2 && found.default_path == "dump", "kernel.perf_event_paranoid", 1,
      "shows every user the kernel time of their own programs");
  set(is_ordinary && (scope == 1 || scope == 2), "kernel.yama.ptrace_scope", 0,
      found.default_path == "dump" ? "lets long stacks be joined with -p" : "lets -p work through ptrace");
  set(read_sysctl("kernel.kptr_restrict") == 2, "kernel.kptr_restrict", 1, "gives kernel frames their names");
  set(kernel.lockable_bytes().value_or(~u64{0}) / kernel.cpus < 2 << 20, "kernel.perf_event_mlock_kb", 4100,
      "larger rings, so that fewer stack dumps are lost");
  set(kernel.balances_numa && !found.paths.front().obstacle && find_page_tables(kernel).direct_map == 0,
      kNumaBalancingSysctl, 0,
      "keeps the pages of old frames readable, so that deep stacks are whole and not joined");
  set(kernel.max_sample_rate < kDefaultFrequency * 4, "kernel.perf_event_max_sample_rate", 100'000,
      "allows higher rates");
  set(kernel.max_contexts < 2, "kernel.perf_event_max_contexts_per_stack", 8,
      "keeps both halves of the kernel's chains");
  set(kernel.max_stack > kernel.deepest_allocatable(), kMaxStackSysctl, kDeepestKernelChain,
      "makes call chains possible again");
  set(kernel.max_stack < 1024, kMaxStackSysctl, 1024,
      fmt::format("1,024 frames with --call-graph fp, for {} a CPU; the other paths do not need it",
                  format_size(kernel.chain_memory(1024))));
  return advice;
}

}  // namespace

Diagnosis diagnose() {
  Diagnosis found{KernelSettings::read()};
  found.paths = {bpf_path(), dump_path(), ptrace_path(), chain_path(found.kernel), lbr_path()};
  find_default_path(found.paths[0], found.paths[1], found.paths[2], found);
  const perf_event_attr with_kernel = base_attribute(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
  found.scopes = {{"kernel", "time spent in the kernel", obstacle_to(with_kernel)},
                  {"system", "whole CPUs and cgroups (-a, -C, -G)",
                   obstacle_to(user_clock(), "", {.cpu = online_cpus().front()})}};
  found.hardware = {{"pmu", "hardware counters (-e cycles)", obstacle_to(user_cycles(), "cycles")},
                    {"lbr", "last branch records", found.paths.back().obstacle},
                    trace_hardware("bts", "branch trace store", found.kernel),
                    trace_hardware("pt", "Intel Processor Trace", found.kernel)};
  for (const char* name : kReportedSysctls)
    if (const std::optional<i64> value = read_sysctl(name)) found.sysctls.emplace_back(name, *value);
  found.advice = advise(found);
  if (const std::optional<u64> before = unrestored_limit())
    found.leftovers.push_back({sysctl_command(kMaxStackSysctl, static_cast<i64>(*before)),
                               fmt::format("--raise-limit raised {} from {} to {}, and could not restore it",
                                           kMaxStackSysctl, *before, found.kernel.max_stack)});
  return found;
}

}  // namespace rootward
