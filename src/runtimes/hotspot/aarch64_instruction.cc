#include "runtimes/aarch64_immediates.h"
#include "runtimes/hotspot/processor.h"

namespace rootward::hotspot {
namespace {

using A64 = aarch64::Instruction;

u8 whole(u8 number) { return number == A64::kNone ? Instruction::kNoRegister : number; }

Instruction sum(u8 to, u8 from, i64 number) {
  return {.kind = Instruction::add, .to = whole(to), .from = whole(from), .number = static_cast<u64>(number)};
}

Instruction as_load_or_store(const A64& decoded) {
  constexpr u32 kPoll = 0xb940001f;  // ldr wzr, [Xn]
  if ((decoded.word & ~u32{0x3e0}) == kPoll) return {.kind = Instruction::poll};
  const bool loads = decoded.kind == A64::load;
  if (!loads && decoded.first == A64::kNone && decoded.second == A64::kNone)
    return sum(decoded.base, decoded.base, decoded.writeback);
  return {.kind = loads ? Instruction::load : Instruction::store,
          .to = whole(loads ? decoded.first : decoded.base),
          .from = whole(loads ? decoded.base : decoded.first),
          .second = whole(decoded.second),
          .step = static_cast<i16>(decoded.writeback),
          .number = static_cast<u64>(decoded.immediate)};
}

// The stubs save the vector registers with ld1 and st1, which move the stack pointer on.
std::optional<Instruction> as_vector_list(u32 word) {
  constexpr u8 kRegisters[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
  if ((word & 0xbfa00000) != 0x0c800000) return std::nullopt;
  const u8 base = word >> 5 & 31;
  if (const u8 index = word >> 16 & 31; index != 31)
    return Instruction{
        .kind = Instruction::add_register, .to = base, .from = base, .second = index, .number = 1};
  return sum(base, base, kRegisters[word >> 12 & 15] * ((word >> 30 & 1) != 0 ? 16 : 8));
}

Instruction simplify(const A64& decoded, u64 address) {
  const u64 target = address + decoded.immediate;
  switch (decoded.kind) {
    case A64::add:
    case A64::constant: return sum(decoded.first, decoded.base, decoded.immediate);
    case A64::add_register:
      return {.kind = Instruction::add_register,
              .to = whole(decoded.first),
              .from = whole(decoded.base),
              .second = whole(decoded.second),
              .number = static_cast<u64>(decoded.immediate)};
    case A64::load:
    case A64::store: return as_load_or_store(decoded);
    case A64::call:
    case A64::indirect_call: return {.kind = Instruction::call};
    case A64::jump: return {.kind = Instruction::jump, .number = target};
    case A64::conditional: return {.kind = Instruction::branch, .number = target};
    case A64::ret:
    case A64::indirect_jump:
      return {.kind = decoded.base == aarch64::lr ? Instruction::ret : Instruction::jump_register,
              .from = whole(decoded.base)};
    case A64::trap: return {};
    default: break;
  }
  if (const auto place = aarch64::address_from_pc(decoded, address))
    return sum(decoded.first, A64::kNone, static_cast<i64>(*place));
  if (const auto mask = aarch64::mask_of(decoded)) {
    if (mask->is_and)
      return {
          .kind = Instruction::align, .to = decoded.first, .from = whole(mask->source), .number = mask->bits};
    if (mask->source == A64::kNone) return sum(decoded.first, A64::kNone, static_cast<i64>(mask->bits));
  }
  // Signing and authenticating leave the address as it was.
  if ((decoded.word & 0xffff8000) == 0xdac10000) return sum(decoded.first, decoded.first, 0);
  return as_vector_list(decoded.word).value_or(Instruction{.kind = Instruction::other});
}

}  // namespace

Instruction decode_aarch64(std::string_view bytes, u64 address) {
  if (bytes.size() < aarch64::kInstructionSize) return {};
  const A64 decoded(as_bytes(bytes));
  Instruction instruction = simplify(decoded, address);
  instruction.length = aarch64::kInstructionSize;
  instruction.overwritten = decoded.written;
  return instruction;
}

}  // namespace rootward::hotspot
