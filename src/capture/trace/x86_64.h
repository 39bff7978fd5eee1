// What tracing needs to know about x86-64.
#pragma once

#include <functional>

#include "capture/copied_sample.h"
#include "capture/trace/event.h"

namespace rootward::trace::x86_64 {

enum class Convention : u8 { syscall, c, go };

constexpr std::size_t kRegisterArguments = 6;

// Where argument `index` is as a function is entered.
rw_operand argument(Convention convention, std::size_t index);

// An operand of a USDT note, as the assembler has it: "%edi", "$5", "-8(%rbp,%rax,4)". Nothing if it has
// another form. `rip_relative` gives how far from the probe the symbol of "name(%rip)" is.
std::optional<rw_operand> parse_operand(
    std::string_view text, u8 size, const std::function<std::optional<i64>(std::string_view)>& rip_relative);

// The calls that only the kernel's own uprobe trampolines make.
constexpr bool is_trampoline_syscall(u32 number) { return number == 335 || number == 336; }

// A kprobe reports the address behind its breakpoint.
constexpr u64 kprobe_address(u64 reported) { return reported - 1; }

// Puts a thread that has just returned from `function` back at that function's entry.
void undo_return(CopiedSample& sample, u64 function);

constexpr unsigned kStackPointer = rootward::x86_64::rsp;
constexpr u64 kRedZone = 128;

}  // namespace rootward::trace::x86_64
