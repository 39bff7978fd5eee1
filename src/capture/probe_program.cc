#include "capture/probe_program.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>

namespace rootward {
namespace {

// A program that stores the cookie and jumps to the real one.
UniqueFd load_cookie_setter(const ProbeProgram& target, u64 cookie) {
  constexpr u8 kCopy = BPF_ALU64 | BPF_MOV | BPF_X;
  constexpr u8 kLoadWide = BPF_LD | BPF_DW;  // It takes two instructions.
  constexpr u8 kCall = BPF_JMP | BPF_CALL;
  // Each has its code, destination, source, offset and constant.
  const bpf_insn code[] = {
      {kCopy, BPF_REG_6, BPF_REG_1, 0, 0},
      {BPF_ST | BPF_MEM | BPF_W, BPF_REG_10, 0, -4, 0},
      {kCopy, BPF_REG_2, BPF_REG_10, 0, 0},
      {BPF_ALU64 | BPF_ADD, BPF_REG_2, 0, 0, -4},
      {kLoadWide, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, target.cookies},
      {},
      {kCall, 0, 0, 0, BPF_FUNC_map_lookup_elem},
      {BPF_JMP | BPF_JEQ, BPF_REG_0, 0, 9, 0},
      {kLoadWide, BPF_REG_1, 0, 0, static_cast<i32>(cookie)},
      {0, 0, 0, 0, static_cast<i32>(cookie >> 32)},
      {BPF_STX | BPF_MEM | BPF_DW, BPF_REG_0, BPF_REG_1, 0, 0},
      // The index is 0, but not so that the verifier can tell. The kernel would otherwise patch the jump in
      // every such program when the table goes, and wait for a grace period each time.
      {BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_3, BPF_REG_0, 0, 0},
      {BPF_ALU64 | BPF_XOR | BPF_X, BPF_REG_3, BPF_REG_1, 0, 0},
      {kCopy, BPF_REG_1, BPF_REG_6, 0, 0},
      {kLoadWide, BPF_REG_2, BPF_PSEUDO_MAP_FD, 0, target.jump_table},
      {},
      {kCall, 0, 0, 0, BPF_FUNC_tail_call},
      // Returning 0 would take the event away from other tracers.
      {BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, 1},
      {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
  };
  return UniqueFd(bpf_prog_load(target.is_for_tracepoints ? BPF_PROG_TYPE_TRACEPOINT : BPF_PROG_TYPE_KPROBE,
                                "rw_set_cookie", "Dual MIT/GPL", code, std::size(code), nullptr));
}

}  // namespace

UniqueFd ProbeProgram::attach(UniqueFd event, u64 cookie) const {
  if (jump_table < 0) {
    bpf_link_create_opts options{.sz = sizeof options};
    options.perf_event.bpf_cookie = cookie;
    return UniqueFd(bpf_link_create(program, event.get(), BPF_PERF_EVENT, &options));
  }
  const UniqueFd setter = load_cookie_setter(*this, cookie);
  if (!setter || ::ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, setter.get()) != 0) return {};
  return event;
}

UniqueFd make_jump_table(int program) {
  UniqueFd table(
      bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "rw_jump_table", sizeof(u32), sizeof(u32), 1, nullptr));
  const u32 slot = 0;
  if (!table || bpf_map_update_elem(table.get(), &slot, &program, BPF_ANY) != 0) return {};
  return table;
}

}  // namespace rootward
