#include "capture/bpf_features.h"

#include <linux/bpf.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <initializer_list>

#include "os/file.h"

namespace rootward {
namespace {

// Not through libbpf, which would raise the limit on locked memory for good.
UniqueFd call_bpf(bpf_cmd command, const bpf_attr& attributes) {
  return UniqueFd(static_cast<int>(::syscall(SYS_bpf, command, &attributes, sizeof attributes)));
}

// The program calls the helper without arguments. The verifier refuses that with EACCES, but with EINVAL if
// it has no such helper to offer.
bool has_helper(bpf_func_id helper) {
  const bpf_insn code[] = {{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_ktime_get_ns},
                           {.code = BPF_JMP | BPF_CALL, .imm = helper},
                           {.code = BPF_JMP | BPF_EXIT}};
  bpf_attr program;
  std::memset(&program, 0, sizeof program);
  program.prog_type = BPF_PROG_TYPE_KPROBE;
  program.insns = reinterpret_cast<u64>(code);
  program.insn_cnt = std::size(code);
  program.license = reinterpret_cast<u64>("Dual MIT/GPL");
  return call_bpf(BPF_PROG_LOAD, program) || errno != EINVAL;
}

bool has_helpers(std::initializer_list<bpf_func_id> helpers) {
  return std::all_of(helpers.begin(), helpers.end(), has_helper);
}

BpfLevel ask_verifier() {
  bpf_attr no_map;
  std::memset(&no_map, 0, sizeof no_map);
  no_map.map_fd = ~u32{0};
  if (!call_bpf(BPF_MAP_LOOKUP_ELEM, no_map) && errno != EBADF) return BpfLevel::refused;
  const bool is_full = has_helpers({BPF_FUNC_dynptr_data, BPF_FUNC_loop, BPF_FUNC_find_vma,
                                    BPF_FUNC_task_pt_regs, BPF_FUNC_get_attach_cookie});
  if (!is_full && !has_helpers({BPF_FUNC_ringbuf_query, BPF_FUNC_get_task_stack})) return BpfLevel::too_old;
  if (!has_helper(BPF_FUNC_probe_read_kernel)) return BpfLevel::locked_down;
  return is_full ? BpfLevel::full : BpfLevel::baseline;
}

// Otherwise the system call is not tried, since some seccomp filters answer it with a signal.
bool may_use_bpf() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[2]{};
  ::syscall(SYS_capget, &header, sets);
  const auto has = [&](int number) {
    return (sets[CAP_TO_INDEX(number)].effective & CAP_TO_MASK(number)) != 0;
  };
  return has(CAP_SYS_ADMIN) || has(CAP_BPF);
}

// A command that is launched afterwards must not inherit a higher limit.
BpfLevel probe_bpf_level() {
  if (!may_use_bpf()) return BpfLevel::refused;
  rlimit before{};
  ::getrlimit(RLIMIT_MEMLOCK, &before);
  raise_locked_memory_limit();
  const BpfLevel level = ask_verifier();
  ::setrlimit(RLIMIT_MEMLOCK, &before);
  return level;
}

}  // namespace

BpfLevel bpf_level() {
  static const BpfLevel kLevel = probe_bpf_level();
  return kLevel;
}

void raise_locked_memory_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  if (::setrlimit(RLIMIT_MEMLOCK, &limit) == 0 || ::getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_MEMLOCK, &limit);
}

}  // namespace rootward
