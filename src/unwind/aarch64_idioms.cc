// Short instruction sequences that tell what aarch64 code is, where no table does or a table is wrong.
#include <algorithm>

#include "isa/aarch64/decoder.h"
#include "unwind/aarch64_inference.h"
#include "unwind/aarch64_throw.h"

namespace rootward::aarch64 {
namespace {

constexpr u32 kSystemCall = 0xd4000001;

// mov x8, NUMBER; svc 0
bool makes_system_call(Bytes code, u32 number) {
  return code.size() >= 8 && (load<u32>(code.data()) & 0x7fffffff) == (0x52800008 | number << 5) &&
         load<u32>(code.data() + 4) == kSystemCall;
}

Bytes after_hints(Bytes code) {
  for (int i = 0; i < 2 && decode(code).kind == Instruction::hint; ++i) code = code.subspan(kInstructionSize);
  return code;
}

bool is_signal_trampoline(Bytes code) { return makes_system_call(code, 139); }

// The vDSO has no tables for it, or ones that give the interrupted link register in place of the pc.
std::optional<FrameRule> signal_row(CodeView& code, u64 address, bool is_return, bool has_tables) {
  const auto began = [&](u64 back) { return is_signal_trampoline(code.bytes_at(address - back)); };
  // During the system call the pc is behind it, where another function may begin.
  if (!began(0) &&
      (is_return || !(began(4) || (!has_tables && began(8) && code.symbol_start(address) != address))))
    return std::nullopt;
  constexpr u8 kPc = 32;
  constexpr i64 kSavedRegisters = 312;  // Of uc_mcontext.regs in the frame at the stack pointer.
  FrameRule row{.cfa_register = sp, .return_register = kPc, .is_signal_frame = true};
  for (u8 number = 0; number <= kPc; ++number)
    row.registers.push_back({RegisterRule::at_offset, number, kSavedRegisters + i64{8} * number});
  return row;
}

bool is_context_start(Bytes code) {
  // mov x0, x19; cbnz x0, setcontext; b exit
  code = after_hints(code);
  return code.size() >= 12 && decode(code).word == 0xaa1303e0 &&
         (decode(code.subspan(4)).word & 0xff00001f) == 0xb5000000 &&
         decode(code.subspan(8)).flow == Flow::jump;
}

std::size_t startup_code_length(Bytes code) {
  // It clears the frame pointer, or takes the kernel's stack with mov x0, sp.
  const Instruction first = decode(after_hints(code));
  if (first.word != 0x910003e0 && (first.kind != Instruction::constant || first.first != fp)) return 0;
  for (std::size_t length = 0; length < 256 && length < code.size(); length += kInstructionSize) {
    const Instruction instruction = decode(code.subspan(length));
    // glibc's ends with two calls, of which neither returns.
    if (instruction.ends_path() ||
        (instruction.is_call() && length > 0 && decode(code.subspan(length - 4)).is_call()))
      return length + kInstructionSize;
  }
  return 0;
}

// A thread's first function is followed by exit, which ends one thread.
bool exits_thread(Bytes code) { return makes_system_call(code, 93); }

// musl reaches the function that calls main by jumps alone: it sets three arguments; blr MAIN; bl exit
bool returns_from_main(CodeView& code, u64 address) {
  const auto at = [&](i64 distance) { return decode(code.bytes_at(address + distance)); };
  return at(0).flow == Flow::call && at(-4).flow == Flow::indirect_call &&
         ((at(-8).written | at(-12).written | at(-16).written) & 7) == 7;
}

// Just behind the clone system call both threads run the same code, which tests x0 to tell which it is.
bool is_behind_clone(CodeView& code, u64 address) {
  u64 start = address;
  while (decode(code.bytes_at(start - kInstructionSize)).word != kSystemCall)
    if (address - (start -= kInstructionSize) > kInstructionSize) return false;
  for (u64 at = address; at <= start + kInstructionSize; at += kInstructionSize) {
    const Instruction branch = decode(code.bytes_at(at));
    if (branch.flow != Flow::conditional) continue;
    const u64 child = branch.target(at);
    if (const std::optional<Rule> rule = code.table_rule(child)) return rule->kind == Rule::root;
    return exits_thread(code.bytes_at(child + 8));
  }
  return false;
}

// Whether a function, on its way from `start` to `address`, points the frame pointer into its frame.
bool sets_frame_pointer(CodeView& code, u64 start, u64 address) {
  constexpr u64 kFarthest = 4096;
  const Bytes bytes = code.bytes_at(start);
  for (u64 at = 0; at + kInstructionSize <= std::min({address - start, kFarthest, u64{bytes.size()}});
       at += kInstructionSize)
    if ((load<u32>(bytes.data() + at) & 0xffc003ff) == 0x910003fd) return true;
  return false;
}

Rule with_frame_record(Rule rule, CodeView& code, u64 start, u64 address) {
  if (rule.kind == Rule::from_sp && rule.fp_offset != 0 && rule.return_offset == rule.fp_offset + 8 &&
      sets_frame_pointer(code, start, address))
    rule.flags |= Rule::has_frame_record;
  return rule;
}

// In a program that is not position-independent, glibc calls main through a landing pad and a jump that
// follow _start's two calls, under _start's tables.
bool is_wrapper_of_main(CodeView& code, u64 address) {
  const u64 pad = decode(code.bytes_at(address)).flow == Flow::jump ? address - kInstructionSize : address;
  const auto at = [&](i64 offset) { return decode(code.bytes_at(pad + offset)); };
  return at(-8).is_call() && at(-4).is_call() && at(0).kind == Instruction::hint && at(4).flow == Flow::jump;
}

Rule rule_with_tables(CodeView& code, u64 start, u64 address, bool is_return, const FrameRule& row) {
  if (row.is_signal_frame) return {.kind = Rule::general};
  // longjmp and setcontext call their buffer the frame, which says nothing of the stack pointer.
  if ((row.cfa_expression.empty() && row.cfa_register == 0) || is_entering_handler(code, address, row))
    return {.kind = Rule::throwing};
  Rule rule = compile_rule(Arch::aarch64, row);
  if (rule.kind == Rule::root && !is_return && is_wrapper_of_main(code, address))
    return {.kind = Rule::from_sp};
  if (rule.kind > Rule::from_fp) return rule;
  // Tables often begin to tell the truth only after a function's landing pad.
  if (!is_return && address == start && decode(code.bytes_at(address)).kind == Instruction::hint)
    if (const auto next = code.table_rule(address + kInstructionSize); next && next->kind != Rule::general)
      rule = *next;
  // Those of glibc's lazy binder leave out what the PLT has pushed, the return address included.
  if (rule.return_offset > 0)
    return infer_rule_in_stub(code, address, is_return).value_or(Rule{.kind = Rule::no_rule});
  if (rule.kind == Rule::root) return rule;
  if (is_return) return with_frame_record(rule, code, start, address);
  if (is_behind_clone(code, address)) rule.flags |= Rule::root_in_child;
  return mend_table_rule(code, start, address, rule);
}

// No linker writes tables for the stubs. The first starts with stp x16, x30, [sp, -16]!
std::optional<Rule> rule_in_plt(const Segment& plt, u64 address) {
  constexpr u64 kFirstStubSize = 32;
  const u64 offset = address - plt.address;
  if (offset >= plt.bytes.size()) return std::nullopt;
  const Bytes first = after_hints(plt.bytes);
  const bool has_pushed =
      decode(first).word == 0xa9bf7bf0 && offset > plt.bytes.size() - first.size() && offset < kFirstStubSize;
  return Rule{has_pushed ? 16 : 0, 0, 0, Rule::from_sp, Rule::inferred};
}

Rule rule_without_tables(CodeView& code, u64 address, bool is_return) {
  if (is_return && exits_thread(code.bytes_at(address))) return {.kind = Rule::root};
  if (const auto rule = is_return ? std::nullopt : rule_in_plt(code.plt(), address)) return *rule;
  const std::optional<u64> start = code.symbol_start(is_return ? address - 1 : address);
  std::optional<Rule> rule = infer_rule(code, address, is_return);
  if (!rule && start) rule = infer_rule_from_start(code, *start, address);
  if (!rule && !is_return) rule = infer_rule_in_stub(code, address, false);
  const u8 flags = is_return && returns_from_main(code, address) ? Rule::root_if_zero : 0;
  if (rule) {
    rule->flags |= flags;
    if (!is_return && is_behind_clone(code, address)) rule->flags |= Rule::root_in_child;
    return with_frame_record(*rule, code, start.value_or(address), address);
  }
  // A leaf makes no frame record, so only a function that has made a call is taken to have one unseen.
  const bool has_record = start ? sets_frame_pointer(code, *start, address) : is_return;
  return {.kind = has_record ? Rule::frame_pointer : Rule::no_rule, .flags = flags};
}

}  // namespace
}  // namespace rootward::aarch64

const rootward::Processor rootward::kAarch64Processor{
    aarch64::is_signal_trampoline, aarch64::signal_row,       aarch64::is_context_start,
    aarch64::startup_code_length,  aarch64::ends_with_call,   aarch64::rule_with_tables,
    aarch64::rule_without_tables,  aarch64::mend_row_of_throw};
