// Short instruction sequences that tell what x86-64 code is, where no table does.
#include "isa/x86_64/decoder.h"
#include "unwind/x86_64_inference.h"

namespace rootward::x86_64 {
namespace {

bool begins_with(Bytes code, std::initializer_list<u8> prefix) {
  return code.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), code.begin());
}

Bytes after_endbr(Bytes code) { return begins_with(code, {0xf3, 0x0f, 0x1e, 0xfa}) ? code.subspan(4) : code; }

bool is_signal_trampoline(Bytes code) {
  // mov $15, %rax (or %eax); syscall
  return begins_with(code, {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05}) ||
         begins_with(code, {0xb8, 15, 0, 0, 0, 0x0f, 0x05});
}

// The kernel's signal frame, as seen from that trampoline.
FrameRule signal_frame_rule() {
  FrameRule row{.cfa_register = rsp, .return_register = rip, .is_signal_frame = true};
  i64 offset = 40;  // Of uc_mcontext in the ucontext at the stack pointer.
  for (const u8 number :
       {r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip}) {
    row.set({RegisterRule::at_offset, number, offset});
    offset += 8;
  }
  return row;
}

bool is_context_start(Bytes code) {
  // mov %rbx, %rsp; then mov (%rsp), %rdi or pop %rdi
  code = after_endbr(code);
  return begins_with(code, {0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24}) ||
         begins_with(code, {0x48, 0x89, 0xdc, 0x5f});
}

std::size_t startup_code_length(Bytes code) {
  // It takes the kernel's stack with mov %rsp, %rdi, or clears the frame pointer.
  const Bytes first = after_endbr(code);
  if (!begins_with(first, {0x48, 0x89, 0xe7}) && !begins_with(first, {0x31, 0xed}) &&
      !begins_with(first, {0x48, 0x31, 0xed}))
    return 0;
  for (std::size_t length = 0; length < 256;) {
    const Instruction next = decode(code.subspan(length));
    if (next.flow == Flow::undecodable) break;
    length += next.length;
    if (next.ends_path()) return length;
  }
  return 0;
}

// musl reaches the function that calls main by jumps alone. That function finds the environment behind the
// arguments, with lea 8(%rdx, ARGC, 8), and ends with call *MAIN; mov %eax, %edi; call exit
bool returns_from_main(CodeView& code, u64 address) {
  constexpr u64 kLongestFunction = 64;
  if (!begins_with(code.bytes_at(address), {0x89, 0xc7, 0xe8}) ||
      decode(code.bytes_at(address - 2)).flow != Flow::indirect_call)
    return false;
  for (u64 back = 1; back <= kLongestFunction; ++back)
    if (const Bytes lea = code.bytes_at(address - back); lea.size() >= 4 && lea[0] == 0x8d &&
                                                         (lea[1] & 0xc7) == 0x44 && (lea[2] & 0xc7) == 0xc2 &&
                                                         lea[3] == 8)
      return true;
  return false;
}

// musl starts a thread with syscall; mov 8(%rbx), %rdi; call *(%rbx); mov %rax, %rdi; call pthread_exit
// Only the stub of clone lies above that.
bool returns_from_thread(CodeView& code, u64 address) {
  return begins_with(code.bytes_at(address - 8),
                     {0x0f, 0x05, 0x48, 0x8b, 0x7b, 8, 0xff, 0x13, 0x48, 0x89, 0xc7, 0xe8}) ||
         begins_with(code.bytes_at(address - 9),
                     {0x0f, 0x05, 0x48, 0x8b, 0x7d, 8, 0xff, 0x55, 0, 0x48, 0x89, 0xc7, 0xe8});
}

// That stub, once the thread's function has returned: mov %eax, %edi; xor %eax, %eax; mov $60, %al; syscall
bool is_musl_thread_exit(Bytes code) {
  return begins_with(code, {0x89, 0xc7, 0x31, 0xc0, 0xb0, 60, 0x0f, 0x05});
}

// `code` is at a function's start.
bool sets_frame_pointer(Bytes code) {
  // Compilers schedule other instructions between push %rbp and mov %rsp, %rbp.
  code = after_endbr(code);
  if (!begins_with(code, {0x55})) return false;
  for (int i = 0; i < 8; ++i, code = code.subspan(decode(code).length))
    if (begins_with(code, {0x48, 0x89, 0xe5}) || begins_with(code, {0x48, 0x8b, 0xec})) return true;
  return false;
}

// How many bytes the lazy-binding table `plt` has pushed at `offset`; nothing if it is of no known layout.
std::optional<i32> bytes_pushed_in_plt(Bytes plt, std::size_t offset) {
  // Entries are 16 bytes. The first starts with a push, and the others jump to it with their index pushed.
  if (!begins_with(plt, {0xff, 0x35}) || offset >= plt.size()) return std::nullopt;
  i32 pushed = offset < 16 ? 8 : 0;
  for (std::size_t at = offset & ~std::size_t{15}; at < offset;) {
    const Instruction next = decode(plt.subspan(at));
    if (next.flow == Flow::undecodable) return std::nullopt;
    pushed -= next.writeback;
    at += next.length;
  }
  return pushed;
}

// Some C libraries have no tables for their signal trampoline. And during its system call the pc is behind
// it, where no tables reach and another function may begin.
std::optional<FrameRule> signal_row(CodeView& code, u64 address, bool is_return, bool has_tables) {
  if (has_tables) return std::nullopt;
  const auto began = [&](u64 back) { return is_signal_trampoline(code.bytes_at(address - back)); };
  // The move has five bytes or seven, and the system call two.
  const bool is_inside =
      !is_return && (began(5) || began(7) || began(9)) && code.symbol_start(address) != address;
  return began(0) || is_inside ? std::optional(signal_frame_rule()) : std::nullopt;
}

Rule rule_with_tables(CodeView& code, u64 /*start*/, u64 address, bool /*is_return*/, const FrameRule& row) {
  return is_entering_handler(code, address, row) ? Rule{.kind = Rule::throwing}
                                                 : compile_rule(Arch::x86_64, row);
}

Rule rule_without_tables(CodeView& code, u64 address, bool is_return) {
  if (is_return && is_musl_thread_exit(code.bytes_at(address))) return {.kind = Rule::root};
  // lld writes no tables for the PLT.
  const Segment plt = code.plt();
  if (const auto pushed = bytes_pushed_in_plt(plt.bytes, address - plt.address))
    return {8 + *pushed, -8, 0, Rule::from_sp, Rule::inferred};
  if (const std::optional<Rule> inferred = infer_rule(code, address, is_return)) return *inferred;
  const std::optional<u64> start = code.symbol_start(is_return ? address - 1 : address);
  if (!start && is_return && (returns_from_main(code, address) || returns_from_thread(code, address)))
    return {.kind = Rule::root};
  if (!start) return {.kind = Rule::frame_pointer};
  if (const std::optional<Rule> inferred = infer_rule_from_start(code, *start, address)) return *inferred;
  return {.kind = sets_frame_pointer(code.bytes_at(*start)) ? Rule::frame_pointer : Rule::no_rule};
}

}  // namespace
}  // namespace rootward::x86_64

const rootward::Processor rootward::kX86_64Processor{
    x86_64::is_signal_trampoline, x86_64::signal_row,     x86_64::is_context_start,
    x86_64::startup_code_length,  x86_64::ends_with_call, x86_64::rule_with_tables,
    x86_64::rule_without_tables};
