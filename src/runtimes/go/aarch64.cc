// Go's frames on aarch64. A frame starts with the return address, and the caller's frame pointer
// lies just below it, outside the frame. A function with no frame has its return address in the
// link register, which is known only where it was interrupted or the runtime has saved it.
#include "isa/aarch64/decoder.h"
#include "runtimes/go/runtime_code.h"
#include "runtimes/go/walker.h"

namespace rootward::go {
namespace {

using aarch64::kInstructionSize;

// The offset in the first `ldr to, [base, #offset]`.
std::optional<u64> offset_loaded(Bytes code, unsigned to, unsigned base) {
  for (; code.size() >= kInstructionSize; code = code.subspan(kInstructionSize))
    if (const Instruction next = aarch64::decode(code);
        next.kind == Instruction::load && next.first == to && next.base == base)
      return next.immediate;
  return std::nullopt;
}

// load_g puts the offset of g in x27: as a constant, or in a shared library from a slot.
void read_load_g(const RuntimeCode::Piece& code, go_plan& plan) {
  constexpr u8 kOffsetRegister = 27;
  u64 page = 0;
  for (u64 at = 0; at + kInstructionSize <= code.bytes.size(); at += kInstructionSize) {
    const Instruction next = aarch64::decode(code.bytes.subspan(at));
    if (next.first != kOffsetRegister) continue;
    if (next.kind == Instruction::page || next.kind == Instruction::address)
      page = next.target(code.address + at);
    if (next.kind == Instruction::constant) plan.tls_offset = next.immediate;
    if (next.kind == Instruction::load) plan.tls_offset_at = page + next.immediate;
  }
}

}  // namespace

std::optional<go_plan> aarch64_plan(const RuntimeCode& code) {
  const auto goroutine = offset_loaded(code.systemstack.bytes, 6, 4);
  const auto link = offset_loaded(code.gogo.bytes, aarch64::lr, 5);
  if (offset_loaded(code.systemstack.bytes, 4, aarch64::x28) != GO_G_M || !goroutine || !link)
    return std::nullopt;
  go_plan plan{.m_goroutine = *goroutine,
               .m_vdso_sp = offset_loaded(code.nanotime.bytes, 3, 21).value_or(0),
               .has_cgo = code.has_cgo,
               .g_saved_lr = GO_G_SAVED_SP + *link};
  read_load_g(code.load_g, plan);
  return plan;
}

namespace {

class Aarch64Walker final : public Walker {
 public:
  using Walker::Walker;

 private:
  // Where a function has its return address, and how far above its stack pointer its caller's is.
  struct Shape {
    std::optional<u64> return_offset;  // Nothing for the link register.
    u64 size = 0;
  };

  static Shape usual_shape(const Site& site) {
    return {site.frame_size != 0 ? std::optional<u64>(0) : std::nullopt, site.frame_size};
  }

  Instruction instruction_at(u64 linked) const { return aarch64::decode(elf().bytes_at(linked)); }

  Outcome leave(const Site& site, Cursor& cursor, const Memory& memory) override {
    if (site.role >= Role::switcher) return cross(site, cursor, memory);
    Registers& registers = cursor.registers;
    const Shape shape = site.is_assembly || cursor.exact ? shape_at(site, cursor) : usual_shape(site);
    if (!shape.return_offset && !has_link(site, cursor)) return StackEnd::runtime;
    if (const Outcome end = pop(shape, registers[aarch64::sp], cursor, memory)) return end;
    if (site.role != Role::injected) return std::nullopt;

    // The signal handler has pushed the interrupted function's link register.
    u64 link = 0;
    if (!memory.read(registers[aarch64::sp], link)) return StackEnd::unreadable;
    registers.set(aarch64::lr, link);
    registers.set(aarch64::sp, registers[aarch64::sp] + 16);
    cursor.exact = true;
    return std::nullopt;
  }

  // Assembly with no frame may make a call all the same. Native frames leave the pc in the register.
  bool has_link(const Site& site, const Cursor& cursor) {
    if (!cursor.registers.has(aarch64::lr)) return false;
    const u64 link = aarch64::strip_signature(cursor.registers[aarch64::lr]);
    if (!cursor.exact && link == cursor.registers.pc) return false;
    return !site.is_assembly || site_at(link, true).entry != site.entry;
  }

  Shape shape_at(const Site& site, const Cursor& cursor) {
    const auto [shape, is_new] = shapes_[cursor.exact ? 1 : 0].insert(cursor.registers.pc);
    if (is_new) *shape = find_shape(site, cursor.registers.pc - mapped_.bias, cursor.exact);
    return *shape;
  }

  Shape find_shape(const Site& site, u64 linked, bool exact) const {
    if (site.frame_size == 0) return {};
    // Older releases remove a large frame in two steps, which the table counts as one.
    const auto raises_sp = [](const Instruction& instruction) {
      return instruction.kind == Instruction::add && instruction.first == aarch64::sp &&
             instruction.base == aarch64::sp && instruction.immediate > 0;
    };
    const Instruction last = instruction_at(linked - kInstructionSize);
    if (const Instruction next = instruction_at(linked);
        exact && raises_sp(next) && raises_sp(last) && last.immediate + next.immediate == site.frame_size)
      return {std::nullopt, static_cast<u64>(next.immediate)};
    return site.is_assembly ? assembly_shape(site, linked) : usual_shape(site);
  }

  // Assembly may save the link register elsewhere, or move the stack pointer on afterwards.
  Shape assembly_shape(const Site& site, u64 linked) const {
    constexpr u64 kLongestPrologue = 64 * kInstructionSize;
    const std::optional<Function> function = table_.function_at(site.entry);
    for (u64 at = site.entry; function && at < linked && at - site.entry < kLongestPrologue;
         at += kInstructionSize) {
      const Instruction next = instruction_at(at);
      if (next.kind != Instruction::store || (next.first != aarch64::lr && next.second != aarch64::lr))
        continue;
      if (next.base != aarch64::sp) return usual_shape(site);
      const u64 grown = u64{site.frame_size} - table_.frame_size(*function, at).value_or(0);
      return {grown + next.immediate + (next.first == aarch64::lr ? 0 : 8), site.frame_size};
    }
    return {std::nullopt, site.frame_size};
  }

  static Outcome pop(const Shape& shape, u64 sp, Cursor& cursor, const Memory& memory) {
    Registers& registers = cursor.registers;
    u64 pc = registers[aarch64::lr];
    std::optional<u64> fp;
    if (registers.has(aarch64::fp)) fp = registers[aarch64::fp];
    if (shape.return_offset) {
      const u64 slot = sp + *shape.return_offset;
      if (!memory.read(slot, pc)) return StackEnd::unreadable;
      // An interrupted function may not have set the frame pointer yet, or may have put it back.
      if (!cursor.exact || fp == slot - 8)
        if (!memory.read(slot - 8, fp.emplace())) fp.reset();
    }
    registers.forget_all();
    registers.pc = aarch64::strip_signature(pc);
    registers.set(aarch64::sp, sp + shape.size);
    if (fp) registers.set(aarch64::fp, *fp);
    cursor.exact = false;
    return std::nullopt;
  }

  bool returns_from(const Site& site, u64 return_address) const {
    const u64 linked = return_address - kInstructionSize - mapped_.bias;
    const Instruction call = instruction_at(linked);
    return call.flow == Flow::call && is_entry_of(site, call.target(linked));
  }

  bool is_frame_of(const Site& site, u64 sp, const Memory& memory) const {
    u64 return_address = 0;
    return site.frame_size != 0 && memory.read(sp, return_address) && returns_from(site, return_address);
  }

  // Whether it was interrupted before it called anything.
  bool has_own_link(const Site& site, const Cursor& cursor) const {
    return cursor.exact && cursor.registers.has(aarch64::lr) &&
           returns_from(site, cursor.registers[aarch64::lr]);
  }

  Outcome cross(const Site& site, Cursor& cursor, const Memory& memory) {
    Registers& registers = cursor.registers;
    const u64 sp = registers[aarch64::sp];
    // A new thread starts with its parent's registers, but on another stack.
    const bool is_on_callers_stack = registers.has(aarch64::fp) && registers[aarch64::fp] == sp - 8;
    if (site.frame_size == 0 && has_own_link(site, cursor) &&
        (site.role != Role::one_way || is_on_callers_stack)) {
      // morestack's caller has no frame yet, and passes its own return address.
      constexpr unsigned kCallersLink = 3;
      const std::optional<u64> link = site.role == Role::grower && registers.has(kCallersLink)
                                          ? std::optional(registers[kCallersLink])
                                          : std::nullopt;
      pop({}, sp, cursor, memory);
      if (link) registers.set(aarch64::lr, *link);
      return std::nullopt;
    }
    switch (site.role) {
      case Role::callback: return leave_callback(site, cursor, memory);
      case Role::one_way: return StackEnd::root;
      case Role::grower:
        if (grows_nothing()) return StackEnd::root;
        return thread_ ? resume_with_link(thread_->goroutine_sp, thread_->goroutine_lr, cursor)
                       : StackEnd::runtime;
      case Role::resumer:
        // gogo clears the saved registers once it has loaded them.
        if (!thread_) return StackEnd::runtime;
        if (thread_->goroutine_sp != 0)
          return resume_with_link(thread_->goroutine_sp, thread_->goroutine_lr, cursor);
        return cursor.exact ? resume_with_link(sp, registers[aarch64::lr], cursor) : StackEnd::runtime;
      default: return leave_switcher(site, cursor, memory);
    }
  }

  Outcome resume_with_link(u64 sp, u64 link, Cursor& cursor) {
    const Outcome end = resume(sp, cursor);
    if (!end && link != 0) cursor.registers.set(aarch64::lr, link);
    return end;
  }

  Outcome leave_switcher(const Site& site, Cursor& cursor, const Memory& memory) const {
    const Registers& registers = cursor.registers;
    // Only asmcgocall, and systemstack before Go 1.21, change the frame pointer as they switch.
    // They save the goroutine's state first, by a call.
    const bool may_have_saved = thread_ && !has_own_link(site, cursor);
    for (const u64 sp :
         {registers.has(aarch64::fp) ? registers[aarch64::fp] + 8 : 0,
          cursor.exact ? registers[aarch64::sp] : 0, may_have_saved ? u64{thread_->goroutine_sp} : 0})
      if (is_frame_of(site, sp, memory)) {
        const bool is_moved = sp != registers[aarch64::sp];
        cursor.exact &= !is_moved;
        return pop(usual_shape(site), sp, cursor, memory);
      }
    return StackEnd::runtime;
  }

  // cgocallback has a frame on each stack. The one on the system stack holds
  // the place of the next older one, and the one on the goroutine lies right
  // below the asmcgocall that called C.
  Outcome leave_callback(const Site& site, Cursor& cursor, const Memory& memory) {
    constexpr u64 kOlderFrameSlot = 16;
    u64 sp = cursor.registers[aarch64::sp];
    if (!is_frame_of(site, sp, memory)) {
      if (!thread_ || !is_frame_of(site, thread_->system_sp, memory)) return StackEnd::runtime;
      thread_->goroutine_sp = sp + site.frame_size;
      sp = thread_->system_sp;
      cursor.exact = false;
    }
    if (thread_ && thread_->system_sp == sp) memory.read(sp + kOlderFrameSlot, thread_->system_sp);
    return pop(usual_shape(site), sp, cursor, memory);
  }

  HashMap<u64, Shape> shapes_[2];  // At return addresses, and at instructions.
};

}  // namespace

std::unique_ptr<Walker> make_aarch64_walker(const MappedBinary& mapped, const Pclntab& table, Host& host) {
  return std::make_unique<Aarch64Walker>(mapped, table, host);
}

}  // namespace rootward::go
