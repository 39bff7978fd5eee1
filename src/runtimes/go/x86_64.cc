#include "runtimes/go/x86_64.h"

#include "runtimes/as_capture_plan.h"
#include "runtimes/go/plan.h"

namespace rootward::go {
namespace {

// Where the first occurrence of an instruction's leading bytes ends, if four more bytes follow.
std::optional<std::size_t> operand_after(std::string_view code, std::string_view start) {
  const std::size_t at = code.find(start);
  if (at == code.npos || code.size() - at < start.size() + 4) return std::nullopt;
  return at + start.size();
}

i64 operand(std::string_view code, std::size_t at) { return load<i32>(code.data() + at); }

// `address` is that of `code` in the process.
bool read_systemstack(std::string_view code, u64 address, go_plan& plan) {
  if (const auto direct = operand_after(code, "\x64\x48\x8b\x04\x25"))  // mov %fs:OFFSET,%rax
    plan.tls_offset = operand(code, *direct);
  else if (const auto constant = operand_after(code, "\x48\xc7\xc1"))  // mov $OFFSET,%rcx
    plan.tls_offset = operand(code, *constant);
  else if (const auto loaded = operand_after(code, "\x48\x8b\x0d"))  // mov SLOT(%rip),%rcx
    plan.tls_offset_at = address + *loaded + 4 + operand(code, *loaded);
  else
    return false;

  static_assert(GO_G_M == 0x30);
  const auto goroutine = operand_after(code, "\x48\x3b\x83");                // cmp m.curg(%rbx),%rax
  if (!goroutine || !operand_after(code, "\x48\x8b\x58\x30")) return false;  // mov g.m(%rax),%rbx
  plan.m_goroutine = operand(code, *goroutine);
  return true;
}

}  // namespace

std::optional<CapturePlan> plan_for_x86_64(const MappedBinary& mapped, const Pclntab& table) {
  go_plan plan{};
  bool is_known = false;
  for (u32 index = 0; index < table.function_count(); ++index) {
    const std::optional<Function> function = table.function(index);
    if (!function) continue;
    if (function->name == "crosscall2") plan.has_cgo = 1;
    if (!function->writes_sp) continue;
    const std::string_view code =
        as_text(mapped.binary->elf()->bytes_at(function->entry)).substr(0, function->end - function->entry);
    if (function->name == "runtime.systemstack") {
      is_known = read_systemstack(code, function->entry + mapped.bias, plan);
    } else if (function->name == "runtime.nanotime1") {
      // mov m.vdsoSP(%rbx),%rdx
      if (const auto at = operand_after(code, "\x48\x8b\x93")) plan.m_vdso_sp = operand(code, *at);
    }
  }
  return is_known ? std::optional(as_capture_plan(plan)) : std::nullopt;
}

u64 call_target(const ElfFile& elf, u64 return_address) {
  const Bytes call = elf.bytes_at(return_address - 5);
  return call.size() >= 5 && call[0] == 0xe8 ? return_address + operand(as_text(call), 1) : 0;
}

bool pop_signal_frame(Cursor& cursor, const Memory& memory) {
  namespace r = x86_64;
  // The stack pointer stands at a ucontext, whose registers come in this order.
  constexpr u64 kRegistersOffset = 40;
  constexpr unsigned kOrder[] = {r::r8,  r::r9,  r::r10, r::r11, r::r12, r::r13, r::r14, r::r15,
                                 r::rdi, r::rsi, r::rbp, r::rbx, r::rdx, r::rax, r::rcx, r::rsp};
  std::array<u64, std::size(kOrder) + 1> saved{};
  if (!memory.read(cursor.registers[r::rsp] + kRegistersOffset, saved)) return false;
  for (std::size_t index = 0; index < std::size(kOrder); ++index)
    cursor.registers.set(kOrder[index], saved[index]);
  cursor.registers.pc = saved.back();
  cursor.exact = true;
  return true;
}

}  // namespace rootward::go
