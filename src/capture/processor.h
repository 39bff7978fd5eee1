// What recording and tracing need to know about the processor that they run on. It is in x86_64.cc or
// aarch64.cc.
#pragma once

#include <functional>

#include "base/text.h"
#include "bpf/operand.h"
#include "capture/copied_sample.h"
#include "unwind/frame_rule.h"

namespace rootward::host {

constexpr unsigned kStackPointer = abi_of(kHostArch).sp;

// How far below the stack pointer a function may keep data.
constexpr u64 kRedZone = kHostArch == Arch::x86_64 ? 128 : 0;

// Sets the registers, and the architecture, which differs for a 32-bit program.
void read_registers(const rw_sample& header, Capture& capture);

// Puts back a return address that a return probe has replaced.
void apply_patch(const rw_patch& patch, CopiedSample& sample);

// Puts a thread that has just returned from `function` back at that function's entry.
void undo_return(CopiedSample& sample, u64 function);

// The word of rw_sample::registers for a register of a calls::Operand.
std::optional<u8> operand_word(u8 operand_register);

enum class Convention : u8 { syscall, c };

constexpr std::size_t kRegisterArguments = kHostArch == Arch::x86_64 ? 6 : 8;

// Where argument `index` is as a function is entered.
rw_operand argument(Convention convention, std::size_t index);

// A number as an assembler writes it: "16", "-0x10".
inline std::optional<u64> parse_constant(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative ? 1 : 0);
  const auto size = text.starts_with("0x") ? parse_unsigned(text.substr(2), 16) : parse_unsigned(text);
  return size && is_negative ? 0 - *size : size;
}

// How far from a probe a symbol is.
using DistanceTo = std::function<std::optional<i64>(std::string_view)>;

// An operand of a USDT note, as the assembler has it: "%edi", "$5", "-8(%rbp,%rax,4)" or "name(%rip)" on
// x86-64, and "x0", "5" or "[sp, 16]" on aarch64. Nothing if it has another form.
std::optional<rw_operand> parse_operand(std::string_view text, u8 size, const DistanceTo& distance_to);

// The calls that only the kernel's own uprobe trampolines make.
constexpr bool is_trampoline_syscall(u32 number) {
  return kHostArch == Arch::x86_64 && (number == 335 || number == 336);
}

// A kprobe of x86-64 reports the address behind its breakpoint.
constexpr u64 kprobe_address(u64 reported) { return kHostArch == Arch::x86_64 ? reported - 1 : reported; }

}  // namespace rootward::host
