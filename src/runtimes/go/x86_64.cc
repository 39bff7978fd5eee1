// Go's frames on x86-64, which end with the return address.
#include "runtimes/go/runtime_code.h"
#include "runtimes/go/walker.h"

namespace rootward::go {
namespace {

// Where the first occurrence of an instruction's leading bytes ends, if four more bytes follow.
std::optional<std::size_t> operand_after(std::string_view code, std::string_view start) {
  const std::size_t at = code.find(start);
  if (at == code.npos || code.size() - at < start.size() + 4) return std::nullopt;
  return at + start.size();
}

i64 operand(std::string_view code, std::size_t at) { return load<i32>(code.data() + at); }

// `address` is that of `code`.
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

std::optional<go_plan> x86_64_plan(const RuntimeCode& code) {
  go_plan plan{.has_cgo = code.has_cgo};
  if (!read_systemstack(as_text(code.systemstack.bytes), code.systemstack.address, plan)) return std::nullopt;
  const std::string_view nanotime = as_text(code.nanotime.bytes);
  // mov m.vdsoSP(%rbx),%rdx
  if (const auto at = operand_after(nanotime, "\x48\x8b\x93")) plan.m_vdso_sp = operand(nanotime, *at);
  return plan;
}

namespace {

// The target of the direct call that ends at `return_address`; 0 if there is none.
u64 call_target(const ElfFile& elf, u64 return_address) {
  const Bytes call = elf.bytes_at(return_address - 5);
  return call.size() >= 5 && call[0] == 0xe8 ? return_address + operand(as_text(call), 1) : 0;
}

// Moves the cursor to the caller of a frame whose return address lies just
// below `frame_top`. False if the stack was not copied that far.
bool pop_frame(Cursor& cursor, const Memory& memory, u64 frame_top, u32 frame_size) {
  Registers& registers = cursor.registers;
  if (!memory.read(frame_top - 8, registers.pc)) return false;
  // Every function with a frame saves rbp first, but an interrupted one may not have got that far.
  const u64 slot = frame_top - 16;
  u64 saved = 0;
  if (frame_size != 0 && (!cursor.exact || registers[x86_64::rbp] == slot) && memory.read(slot, saved))
    registers.set(x86_64::rbp, saved);
  registers.set(x86_64::rsp, frame_top);
  cursor.exact = false;
  return true;
}

// Moves the cursor from the signal trampoline to the interrupted instruction.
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

class X64Walker final : public Walker {
 public:
  using Walker::Walker;

 private:
  static u64 frame_top(const Site& site, u64 sp) { return sp + site.frame_size + 8; }

  static Outcome pop(const Site& site, u64 top, Cursor& cursor, const Memory& memory) {
    return pop_frame(cursor, memory, top, site.frame_size) ? Outcome() : StackEnd::unreadable;
  }

  Outcome leave(const Site& site, Cursor& cursor, const Memory& memory) override {
    if (site.role == Role::signal_return)
      return pop_signal_frame(cursor, memory) ? Outcome() : StackEnd::unreadable;
    if (site.role >= Role::switcher) return cross(site, cursor, memory);

    if (const Outcome end = pop(site, frame_top(site, cursor.registers[x86_64::rsp]), cursor, memory))
      return end;
    // The kernel, not a call, left the trampoline's first address as the handler's return address.
    cursor.exact =
        site.role == Role::injected ||
        (site.role == Role::handler && role_at(cursor.registers.pc - mapped_.bias) == Role::signal_return);
    return std::nullopt;
  }

  bool is_frame_of(const Site& site, u64 top, const Memory& memory) const {
    u64 return_address = 0;
    return memory.read(top - 8, return_address) &&
           is_entry_of(site, call_target(elf(), return_address - mapped_.bias));
  }

  Outcome cross(const Site& site, Cursor& cursor, const Memory& memory) {
    const u64 sp = cursor.registers[x86_64::rsp];
    if (site.role == Role::callback) return leave_callback(site, cursor, memory);
    if (cursor.exact && is_frame_of(site, frame_top(site, sp), memory))  // It has not switched.
      return pop(site, frame_top(site, sp), cursor, memory);
    switch (site.role) {
      case Role::one_way: return StackEnd::root;
      case Role::grower:
        if (grows_nothing()) return StackEnd::root;
        return thread_ ? resume(thread_->goroutine_sp, cursor) : StackEnd::runtime;
      case Role::resumer: return thread_ ? resume(sp, cursor) : StackEnd::runtime;
      default: return leave_switcher(site, cursor, memory);
    }
  }

  Outcome leave_switcher(const Site& site, Cursor& cursor, const Memory& memory) const {
    const Registers& registers = cursor.registers;
    // Before Go 1.21, systemstack and asmcgocall have no frame pointer, and
    // asmcgocall keeps the stack pointer here when it stays on the system stack.
    u64 kept_sp = 0;
    if (site.frame_size == 0) memory.read(registers[x86_64::rsp] + 40, kept_sp);
    const bool has_frame_pointer = site.frame_size != 0 && registers.has(x86_64::rbp);
    for (const u64 top : {has_frame_pointer ? registers[x86_64::rbp] + 16 : frame_top(site, kept_sp),
                          frame_top(site, thread_ ? thread_->goroutine_sp : 0)})
      if (is_frame_of(site, top, memory)) return pop(site, top, cursor, memory);
    return StackEnd::runtime;
  }

  // cgocallback has a frame on each stack. The one on the system stack starts
  // with the place of the next older one, and the one on the goroutine lies
  // right below the asmcgocall that called C.
  Outcome leave_callback(const Site& site, Cursor& cursor, const Memory& memory) {
    u64 sp = cursor.registers[x86_64::rsp];
    if (!is_frame_of(site, frame_top(site, sp), memory)) {
      if (!thread_ || !is_frame_of(site, frame_top(site, thread_->system_sp), memory))
        return StackEnd::runtime;
      thread_->goroutine_sp = frame_top(site, sp);
      sp = thread_->system_sp;
      cursor.exact = false;
    }
    if (thread_ && thread_->system_sp == sp) memory.read(sp, thread_->system_sp);
    return pop(site, frame_top(site, sp), cursor, memory);
  }
};

}  // namespace

std::unique_ptr<Walker> make_x86_64_walker(const MappedBinary& mapped, const Pclntab& table, Host& host) {
  return std::make_unique<X64Walker>(mapped, table, host);
}

}  // namespace rootward::go
