// HotSpot's frames on aarch64. Code that has no frame keeps its return address in the link
// register. So does code that has one and has made no call yet, and after a call the register
// points into the code itself: that it holds a return address proves little.
#include "isa/aarch64/decoder.h"
#include "runtimes/hotspot/walker.h"

namespace rootward::hotspot {
namespace {

Processor aarch64_processor(u32 version) {
  return {.sp = aarch64::sp,
          .fp = aarch64::fp,
          .link = aarch64::lr,
          .lost_in_call = 1U << 0 | 1U << 8 | 1U << 9 | 1U << aarch64::lr,
          .address_mask = aarch64::strip_signature(~u64{0}),
          .bytecode = 22,
          .sender_sp = static_cast<u8>(version >= 20 ? 19 : 13),
          .bytecode_slot = version == 8 ? 56U : 72U,
          .overlap_callee = kLargestLocals,
          .decode = aarch64::decode,
          .ends_with_call = aarch64::ends_with_call,
          .scan_codelet = scan_aarch64_codelet};
}

class Aarch64Walker final : public Walker {
 public:
  Aarch64Walker(const Layout& layout, Host& host) : Walker(layout, aarch64_processor(layout.version), host) {}

 private:
  static constexpr unsigned kMethodRegister = 12;
  static constexpr unsigned kThrowingPcRegister = 3;

  static u64 value_of(const Registers& registers, unsigned number) {
    return registers.has(number) ? registers[number] : 0;
  }

  std::optional<Position> just_called(const Registers& registers) override {
    return Position{unsigned_address(value_of(registers, aarch64::lr)), registers[aarch64::sp],
                    value_of(registers, aarch64::fp)};
  }

  // The handler puts its own address in the link register, and jumps away.
  std::optional<u64> sp_in_deopt_handler(u64 handler, const Registers& registers) override {
    constexpr u64 kLongestHandler = 16;
    if (registers.pc - handler >= kLongestHandler || value_of(registers, aarch64::lr) != handler)
      return std::nullopt;
    return registers[aarch64::sp];
  }

  std::optional<Position> step_frameless(const Blob& blob, const FramelessCode& part,
                                         const Registers& registers) override {
    if (part.kind == FramelessCode::helper) {
      Position own{registers.pc, registers[aarch64::sp]};
      return read(value_of(registers, aarch64::fp), own.fp) ? step_interpreted(own, nullptr) : std::nullopt;
    }
    const auto if_valid = [&](const std::optional<Position>& caller) {
      return caller && caller->sp != 0 && frameless_at(caller->pc) == nullptr && returns_to_java(caller->pc)
                 ? caller
                 : std::nullopt;
    };
    if (part.kind == FramelessCode::prologue || part.kind == FramelessCode::linked_prologue) {
      if (!registers.has(kMethodRegister)) return std::nullopt;
      append(names_.entered(registers[kMethodRegister], time_));
      std::optional<Position> caller = part.kind == FramelessCode::prologue
                                           ? just_called(registers)
                                           : above(value_of(registers, aarch64::fp) + 16);
      if (caller) caller->sp = value_of(registers, processor_.sender_sp);
      return if_valid(caller);
    }
    if (part.kind == FramelessCode::intrinsic) append(names_.stub(part.name));
    look_ahead(blob, part.code, registers, Lookahead::Order::depth_first);
    while (const std::optional<Lookahead::Stop> stop = lookahead_.next()) {
      if (stop->kind == StopKind::call || stop->kind == StopKind::poll) continue;
      // The mathematical intrinsics keep their return address in another register.
      Position caller = stop->kind == StopKind::jump ? calling_interpreter() : returning();
      if (part.kind == FramelessCode::intrinsic && stop->kind == StopKind::jump_register)
        caller.pc = unsigned_address(stop->address);
      if (if_valid(caller)) return caller;
    }
    return std::nullopt;
  }

  // A far jump goes through a register.
  bool is_switch(const Blob& blob, const Lookahead::Stop& stop) const override {
    return stop.address == 0 || blob.code.contains(stop.address);
  }

  std::optional<Position> jumping_from_stub(const Blob& blob, const Lookahead::Stop& stop) override {
    Position caller = returning();
    // It jumps within itself, or to the rest of its work, with its frame standing.
    if (caller.fp - caller.sp < kLargestStubFrame &&
        unsigned_address(lookahead_.read(caller.fp + 8)) == caller.pc)
      return std::nullopt;
    const auto is_caller = [&](u64 pc) { return !blob.code.contains(pc) && returns_to_java(pc); };
    if (stop.kind == StopKind::jump_register && !is_caller(caller.pc))
      caller.pc = unsigned_address(lookahead_[kThrowingPcRegister]);
    return is_caller(caller.pc) ? std::optional(caller) : std::nullopt;
  }

  static constexpr u64 kLargestStubFrame = 1024;
};

}  // namespace

std::unique_ptr<Walker> make_aarch64_walker(const Layout& layout, Host& host) {
  return std::make_unique<Aarch64Walker>(layout, host);
}

}  // namespace rootward::hotspot
