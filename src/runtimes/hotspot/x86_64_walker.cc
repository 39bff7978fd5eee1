// HotSpot's frames on x86-64, where a call pushes its return address.
#include "isa/x86_64/decoder.h"
#include "runtimes/hotspot/walker.h"

namespace rootward::hotspot {
namespace {

using x86_64::rbp;
using x86_64::rsp;

// Where all threads poll one page for safepoints, as in Java 8, its address may be relative to the pc.
Instruction decode_with_global_polls(Bytes code) {
  Instruction instruction = x86_64::decode(code);
  if (as_text(code).starts_with("\x85\x05")) instruction.kind = Instruction::touch;  // test [rip+N], eax
  return instruction;
}

Processor x86_64_processor(u32 version) {
  return {.sp = rsp,
          .fp = rbp,
          .link = Instruction::kNoRegister,
          .lost_in_call = 1U << x86_64::rax,
          .address_mask = ~u64{0},
          .bytecode = x86_64::r13,
          .sender_sp = x86_64::r13,
          .bytecode_slot = version == 8 ? 56U : 64U,
          .overlap_callee = 0,
          .decode = decode_with_global_polls,
          .ends_with_call = x86_64::ends_with_call,
          .scan_codelet = scan_x86_64_codelet};
}

class X64Walker final : public Walker {
 public:
  X64Walker(const Layout& layout, Host& host) : Walker(layout, x86_64_processor(layout.version), host) {}

 private:
  static constexpr unsigned kThrowingPcRegister = x86_64::rdx;

  std::optional<Position> just_called(const Registers& registers) override {
    Position caller{0, registers[rsp] + 8, registers.has(rbp) ? registers[rbp] : 0};
    return read(registers[rsp], caller.pc) ? std::optional(caller) : std::nullopt;
  }

  // The handler pushes its own address, by a call to its second instruction or directly, and then jumps away.
  std::optional<u64> sp_in_deopt_handler(u64 handler, const Registers& registers) override {
    constexpr u64 kLongestHandler = 24;
    constexpr u64 kCallLength = 5;
    u64 top = 0;
    if (registers.pc - handler >= kLongestHandler || !memory_->read(registers[rsp], top) ||
        top - handler > kCallLength)
      return std::nullopt;
    return registers[rsp] + 8;
  }

  std::optional<Position> step_frameless(const Blob& blob, const FramelessCode& part,
                                         const Registers& registers) override {
    if (part.kind == FramelessCode::intrinsic) append(names_.stub(part.name));
    look_ahead(blob, part.code, registers, Lookahead::Order::depth_first);
    while (const std::optional<Lookahead::Stop> stop = lookahead_.next()) {
      const u64 sp = lookahead_[rsp];
      const u64 fp = lookahead_[rbp];
      if (part.kind == FramelessCode::prologue) {
        if (stop->kind != StopKind::jump || stop->address != part.code.end) continue;
        append(names_.entered(lookahead_.read(fp - kMethodSlot), time_));
        const Position caller{lookahead_.read(fp + 8), lookahead_.read(fp - kSenderSpSlot),
                              lookahead_.read(fp)};
        return returns_to_java(caller.pc) ? std::optional(caller) : std::nullopt;
      }
      Position caller;
      if (stop->kind == StopKind::jump) caller = calling_interpreter();  // The method's ordinary entry.
      if (stop->kind == StopKind::jump_memory) caller = returning();     // On-stack replacement.
      if (stop->kind == StopKind::jump_register)                         // A return, or a throw.
        caller = {returns_to_java(stop->address) ? stop->address : lookahead_[kThrowingPcRegister], sp, fp};
      // After a call, the register with the caller's sp is unknown. An interpreted caller has no need of it.
      if (caller.sp == 0 && site_at(caller.pc).kind == Site::interpreted) caller.sp = registers[rsp];
      if (caller.sp != 0 && returns_to_java(caller.pc)) return caller;
    }
    return std::nullopt;
  }

  bool is_switch(const Blob& /*blob*/, const Lookahead::Stop& /*stop*/) const override { return true; }

  std::optional<Position> jumping_from_stub(const Blob& blob, const Lookahead::Stop& stop) override {
    // C1's stubs pass an exception on with their frame standing. Its top holds whatever was there before.
    if (const u64 frame_end = lookahead_[rbp] + 16; frame_end == lookahead_[rsp] + blob.frame_size) {
      const Position caller = above_on_paper(frame_end);
      return returns_to_java(caller.pc) ? std::optional(caller) : std::nullopt;
    }
    // On the way to an exception's handler, the return address has just been popped.
    const Position thrower{lookahead_.read(lookahead_[rsp] - 8), lookahead_[rsp], lookahead_[rbp]};
    if (stop.kind == StopKind::jump_register && returns_to_java(thrower.pc)) return thrower;
    const Position caller = returning();
    return returns_to_java(caller.pc) ? std::optional(caller) : std::nullopt;
  }
};

}  // namespace

std::unique_ptr<Walker> make_x86_64_walker(const Layout& layout, Host& host) {
  return std::make_unique<X64Walker>(layout, host);
}

}  // namespace rootward::hotspot
