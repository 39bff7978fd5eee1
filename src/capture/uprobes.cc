#include "capture/uprobes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/text.h"
#include "capture/processor.h"

namespace rootward {
namespace {

// BPF_TRACE_UPROBE_MULTI and its part of bpf_attr, which are newer than our kernel headers and libbpf.
constexpr auto kMultiUprobe = static_cast<bpf_attach_type>(48);

struct MultiUprobeLink {
  u32 program = 0;
  u32 target = 0;
  u32 attach_type = kMultiUprobe;
  u32 link_flags = 0;
  const char* path = nullptr;
  const u64* offsets = nullptr;
  const u64* semaphore_offsets = nullptr;
  const u64* cookies = nullptr;
  u32 count = 0;
  u32 at_return = 0;
  u32 pid = 0;
  u32 padding = 0;
};

UniqueFd create_multi_link(const MultiUprobeLink& link) {
  return UniqueFd(static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof link)));
}

UniqueFd load_empty_program(bpf_attach_type attach_type) {
  const bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
  bpf_prog_load_opts options{.sz = sizeof options, .expected_attach_type = attach_type};
  return UniqueFd(bpf_prog_load(BPF_PROG_TYPE_KPROBE, nullptr, "Dual MIT/GPL", nothing, 2, &options));
}

bool probe_for_multi_uprobes() {
  const UniqueFd program = load_empty_program(kMultiUprobe);
  const u64 offset = 0;
  MultiUprobeLink link{
      .program = static_cast<u32>(program.get()), .path = "/", .offsets = &offset, .count = 1};
  if (!program || create_multi_link(link) || errno != EBADF) return false;
  // At first the pid chose one thread instead of a process. The fix also began to refuse negative ones.
  link.pid = ~u32{0};
  return !create_multi_link(link) && errno == EINVAL;
}

constexpr u32 kUretprobeSyscall = 335;

// The kernel answers a uretprobe call from outside its trampoline with SIGILL, so that signal shows that
// the call got through. This tries it in a child that denies itself the call, if `with_filter`.
bool uretprobe_call_gets_through(bool with_filter) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return false;
  const UniqueFd answer(ends[0]);
  UniqueFd its_end(ends[1]);
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_DUMPABLE, 0);
    ::dup2(its_end.get(), STDOUT_FILENO);
    ::signal(SIGILL, [](int /*number*/) { ::_exit(::write(STDOUT_FILENO, "y", 1) == 1 ? 0 : 1); });
    sock_filter denial[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kUretprobeSyscall, 0, 1),
                            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter{std::size(denial), denial};
    if (!with_filter || (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0))
      ::syscall(kUretprobeSyscall);
    ::_exit(0);
  }
  its_end.reset();
  char byte = 0;
  const bool got_through = ::read(answer.get(), &byte, 1) == 1;
  if (child > 0) ::waitpid(child, nullptr, 0);
  return got_through;
}

bool probe_seccomp_and_return_probes() {
  const int own_seccomp_mode = ::prctl(PR_GET_SECCOMP);
  if (kHostArch != Arch::x86_64 || own_seccomp_mode < 0 || uretprobe_call_gets_through(true)) return false;
  if (uretprobe_call_gets_through(false)) return true;
  // A filter on ourselves hides whether the kernel has the call at all.
  utsname system{};
  return own_seccomp_mode != 0 && ::uname(&system) == 0 && ::strverscmp(system.release, "6.11") >= 0;
}

Error uprobe_error(const UprobeTarget& target, int code) {
  constexpr int kNotSupported = 524;  // The kernel's own ENOTSUPP, which has no text.
  const std::string what = "cannot put a probe in " + target.path;
  if (code == kNotSupported || code == ENOEXEC)
    return Error{what + ": the kernel does not support the instruction there", "Choose other functions."};
  if (code == EMFILE) return system_error(what, code, "Choose fewer functions, or raise ulimit -n.");
  return system_error(what, code, code == EPERM || code == EACCES ? "Probes need root." : "");
}

Result<UniqueFd> attach_all_uprobes(int program, const UprobeTarget& target,
                                    std::span<const UprobeSite> sites) {
  std::vector<u64> offsets, semaphore_offsets, cookies;
  for (const UprobeSite& site : sites) {
    offsets.push_back(site.file_offset);
    semaphore_offsets.push_back(site.semaphore_offset);
    cookies.push_back(site.cookie);
  }
  UniqueFd link = create_multi_link({.program = static_cast<u32>(program),
                                     .path = target.path.c_str(),
                                     .offsets = offsets.data(),
                                     .semaphore_offsets = semaphore_offsets.data(),
                                     .cookies = cookies.data(),
                                     .count = static_cast<u32>(sites.size()),
                                     .at_return = target.at_return ? 1U : 0U,
                                     .pid = static_cast<u32>(std::max(target.pid, 0))});
  if (!link) return uprobe_error(target, errno);
  return link;
}

Result<UniqueFd> attach_one_uprobe(const ProbeProgram& program, u32 pmu, const UprobeTarget& target,
                                   const UprobeSite& site) {
  perf_event_attr attr{
      .type = pmu, .size = sizeof attr, .config = site.semaphore_offset << 32 | (target.at_return ? 1 : 0)};
  attr.uprobe_path = reinterpret_cast<u64>(target.path.c_str());
  attr.probe_offset = site.file_offset;
  // The program runs for every thread that shares the task's memory, on every CPU.
  UniqueFd event(static_cast<int>(
      syscall(SYS_perf_event_open, &attr, target.pid, target.pid < 0 ? 0 : -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event) return uprobe_error(target, errno);
  UniqueFd link = program.attach(std::move(event), site.cookie);
  if (!link) return uprobe_error(target, errno);
  return link;
}

}  // namespace

bool has_multi_uprobes() {
  static const bool has = probe_for_multi_uprobes();
  return has;
}

bool seccomp_breaks_return_probes() {
  static const bool breaks = probe_seccomp_and_return_probes();
  return breaks;
}

UniqueFd load_empty_uprobe_program() {
  return load_empty_program(has_multi_uprobes() ? kMultiUprobe : bpf_attach_type{});
}

void prepare_for_uprobes(bpf_program* program) {
  if (has_multi_uprobes()) bpf_program__set_expected_attach_type(program, kMultiUprobe);
}

Result<std::vector<UniqueFd>> attach_uprobes(const ProbeProgram& program, const UprobeTarget& target,
                                             std::span<const UprobeSite> sites) {
  std::vector<UniqueFd> links;
  if (sites.empty()) return links;
  if (has_multi_uprobes()) {
    RW_ASSIGN(links.emplace_back(), attach_all_uprobes(program.program, target, sites));
    return links;
  }
  const Result<std::string> type = read_file("/sys/bus/event_source/devices/uprobe/type");
  const auto pmu = type ? parse_unsigned(trim(*type)) : std::nullopt;
  if (!pmu) return Error{"this kernel has no uprobes", "It needs CONFIG_UPROBE_EVENTS, and /sys mounted."};
  for (const UprobeSite& site : sites) {
    RW_ASSIGN(links.emplace_back(), attach_one_uprobe(program, static_cast<u32>(*pmu), target, site));
  }
  return links;
}

}  // namespace rootward
