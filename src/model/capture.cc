#include "model/capture.h"

#include <bit>
#include <iterator>

namespace rootward {
namespace {

constexpr unsigned kPerfPc = 100;
constexpr unsigned kPerfUnused = 101;

// Indexed by the kernel's perf_event_x86_regs.
constexpr unsigned kPerfX86Registers[] = {
    x86_64::rax, x86_64::rbx, x86_64::rcx, x86_64::rdx, x86_64::rsi, x86_64::rdi, x86_64::rbp, x86_64::rsp,
    kPerfPc,     kPerfUnused, kPerfUnused, kPerfUnused, kPerfUnused, kPerfUnused, kPerfUnused, kPerfUnused,
    x86_64::r8,  x86_64::r9,  x86_64::r10, x86_64::r11, x86_64::r12, x86_64::r13, x86_64::r14, x86_64::r15};

unsigned dwarf_number(Arch arch, unsigned perf_number) {
  if (arch == Arch::x86_64 && perf_number < std::size(kPerfX86Registers))
    return kPerfX86Registers[perf_number];
  if (arch == Arch::aarch64 && perf_number <= aarch64::sp) return perf_number;
  if (arch == Arch::aarch64 && perf_number == aarch64::sp + 1) return kPerfPc;
  return kPerfUnused;
}

}  // namespace

Registers registers_from_perf(Arch arch, u64 mask, std::span<const u64> values) {
  Registers registers;
  for (std::size_t i = 0; mask != 0 && i < values.size(); mask &= mask - 1, ++i) {
    const unsigned number = dwarf_number(arch, std::countr_zero(mask));
    const u64 value = load<u64>(values.data() + i);
    if (number == kPerfPc) registers.pc = value;
    if (number < Registers::kCount) registers.set(number, value);
  }
  return registers;
}

u64 perf_register_mask(Arch arch) {
  u64 mask = 0;
  for (unsigned bit = 0; bit < 64; ++bit)
    if (dwarf_number(arch, bit) != kPerfUnused) mask |= u64{1} << bit;
  return mask;
}

}  // namespace rootward
