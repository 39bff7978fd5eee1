#ifdef __aarch64__

#include <bit>

#include "calls/probe_site.h"
#include "capture/processor.h"

namespace rootward::host {
namespace {

// The words of the kernel's struct pt_regs that follow x0 to x30 and sp.
constexpr u8 kPcWord = 32;
constexpr u8 kFlagsWord = 33;
constexpr u8 kFirstSyscallArgumentWord = 34;
constexpr u64 k32BitMode = 0x10;

// "x0", "w0" or "sp".
std::optional<u8> register_word(std::string_view name) {
  if (name == "sp") return aarch64::sp;
  const auto number = name.find_first_of("xw") == 0 ? parse_unsigned(name.substr(1)) : std::nullopt;
  return number && *number < aarch64::sp ? std::optional<u8>(*number) : std::nullopt;
}

std::optional<u64> parse_immediate(std::string_view text) {
  if (text == "xzr" || text == "wzr") return 0;
  return parse_constant(text.substr(text.starts_with('#') ? 1 : 0));
}

}  // namespace

void read_registers(const rw_sample& header, Capture& capture) {
  for (unsigned number = 0; number <= aarch64::sp; ++number)
    capture.registers.set(number, header.registers[number]);
  capture.registers.pc = header.registers[kPcWord];
  if ((header.registers[kFlagsWord] & k32BitMode) != 0) capture.arch = Arch::other;
}

// Newer calls have been patched already, so every copy that is left is this call's, or stale.
void apply_patch(const rw_patch& patch, CopiedSample& sample) {
  if (patch.planted == 0) return;
  const u64 unsigned_bits = ~u64{0} >> std::countl_zero(patch.planted);
  for (u64 slot = patch.address - sizeof(u64); u8* word = sample.memory_at(slot, sizeof(u64));
       slot -= sizeof(u64))
    if ((load<u64>(word) & unsigned_bits) == patch.planted) std::memcpy(word, &patch.original, sizeof(u64));
}

void undo_return(CopiedSample& sample, u64 function) {
  Registers& registers = sample.capture->registers;
  registers.set(aarch64::lr, std::exchange(registers.pc, function));
}

std::optional<u8> operand_word(u8 operand_register) {
  if (operand_register <= aarch64::lr) return operand_register;
  return operand_register == calls::Operand::kFlags ? std::optional(kFlagsWord) : std::nullopt;
}

rw_operand argument(Convention convention, std::size_t index) {
  const bool is_replaced = convention == Convention::syscall && index == 0;
  return {0, is_replaced ? kFirstSyscallArgumentWord : static_cast<u8>(index), RW_NO_REGISTER};
}

std::optional<rw_operand> parse_operand(std::string_view text, u8 size, const DistanceTo& /*distance_to*/) {
  if (const auto word = register_word(text)) return rw_operand{0, *word, RW_NO_REGISTER};
  if (const auto constant = parse_immediate(text))
    return rw_operand{static_cast<i64>(*constant), RW_NO_REGISTER, RW_NO_REGISTER};
  if (!text.starts_with('[') || !text.ends_with(']')) return std::nullopt;
  // [BASE], [BASE, NUMBER], [BASE, INDEX] or [BASE, INDEX, lsl SCALE]
  std::vector<std::string_view> parts = split(text.substr(1, text.size() - 2), ',');
  for (std::string_view& part : parts) part = trim(part);
  const auto base = parts.empty() || parts.size() > 3 ? std::nullopt : register_word(parts[0]);
  if (!base) return std::nullopt;
  if (const auto offset = parts.size() == 1 ? 0 : parse_immediate(parts[1]); offset && parts.size() < 3)
    return rw_operand{static_cast<i64>(*offset), *base, RW_NO_REGISTER, 0, size};
  const auto index = parts[1].starts_with('x') ? register_word(parts[1]) : std::nullopt;
  const auto scale = parts.size() == 2              ? 0
                     : parts[2].starts_with("lsl ") ? parse_immediate(parts[2].substr(4))
                                                    : std::nullopt;
  if (!index || !scale || *scale > 3) return std::nullopt;
  return rw_operand{0, *base, *index, static_cast<u8>(*scale), size};
}

}  // namespace rootward::host

#endif
