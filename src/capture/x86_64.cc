#ifdef __x86_64__

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "calls/probe_site.h"
#include "capture/processor.h"

namespace rootward::host {
namespace {

// The words of the kernel's struct pt_regs, as DWARF numbers.
constexpr unsigned kNotGeneral = Registers::kCount;
constexpr unsigned kPtRegs[] = {x86_64::r15, x86_64::r14, x86_64::r13, x86_64::r12, x86_64::rbp,
                                x86_64::rbx, x86_64::r11, x86_64::r10, x86_64::r9,  x86_64::r8,
                                x86_64::rax, x86_64::rcx, x86_64::rdx, x86_64::rsi, x86_64::rdi,
                                kNotGeneral, kNotGeneral, kNotGeneral, kNotGeneral, x86_64::rsp};
constexpr std::size_t kPcWord = 16;
constexpr std::size_t kCodeSegmentWord = 17;
constexpr u8 kFlagsWord = 18;
constexpr u16 k32BitCodeSegment = 0x23;

// In the order of the kernel's struct pt_regs, each with the names of its low parts.
constexpr std::string_view kRegisterNames[] = {"r15 r15d r15w r15b",
                                               "r14 r14d r14w r14b",
                                               "r13 r13d r13w r13b",
                                               "r12 r12d r12w r12b",
                                               "rbp ebp bp bpl",
                                               "rbx ebx bx bl",
                                               "r11 r11d r11w r11b",
                                               "r10 r10d r10w r10b",
                                               "r9 r9d r9w r9b",
                                               "r8 r8d r8w r8b",
                                               "rax eax ax al",
                                               "rcx ecx cx cl",
                                               "rdx edx dx dl",
                                               "rsi esi si sil",
                                               "rdi edi di dil",
                                               "",
                                               "rip",
                                               "",
                                               "",
                                               "rsp esp sp spl"};

std::optional<u8> register_word(std::string_view name) {
  if (!name.starts_with('%')) return std::nullopt;
  for (u8 word = 0; const std::string_view names : kRegisterNames) {
    for (const std::string_view known : split(names, ' '))
      if (known == name.substr(1)) return word;
    ++word;
  }
  return std::nullopt;
}

// A sum of numbers, and of one symbol where the base is %rip.
std::optional<u64> parse_displacement(std::string_view text, bool may_have_symbol,
                                      const DistanceTo& distance_to) {
  u64 sum = 0;
  for (const std::string_view term : split(text, '+')) {
    std::optional<u64> value = parse_constant(term);
    if (!value && std::exchange(may_have_symbol, false)) value = distance_to(term);
    if (!value) return std::nullopt;
    sum += *value;
  }
  return sum;
}

}  // namespace

void read_registers(const rw_sample& header, Capture& capture) {
  for (std::size_t word = 0; word < std::size(kPtRegs); ++word)
    if (kPtRegs[word] != kNotGeneral) capture.registers.set(kPtRegs[word], header.registers[word]);
  capture.registers.pc = header.registers[kPcWord];
  if (static_cast<u16>(header.registers[kCodeSegmentWord]) == k32BitCodeSegment) capture.arch = Arch::other;
}

void apply_patch(const rw_patch& patch, CopiedSample& sample) {
  u8* word = sample.memory_at(patch.address, sizeof(u64));
  if (word != nullptr && load<u64>(word) == patch.planted) std::memcpy(word, &patch.original, sizeof(u64));
}

std::optional<u8> operand_word(u8 operand_register) {
  constexpr u8 kWords[] = {10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0};
  if (operand_register < std::size(kWords)) return kWords[operand_register];
  if (operand_register == calls::Operand::kProbeAddress) return kPcWord;
  return operand_register == calls::Operand::kFlags ? std::optional(kFlagsWord) : std::nullopt;
}

rw_operand argument(Convention convention, std::size_t index) {
  const std::string_view names =
      convention == Convention::syscall ? "%rdi %rsi %rdx %r10 %r8 %r9" : "%rdi %rsi %rdx %rcx %r8 %r9";
  return {0, register_word(split(names, ' ')[index]).value_or(RW_NO_REGISTER), RW_NO_REGISTER};
}

std::optional<rw_operand> parse_operand(std::string_view text, u8 size, const DistanceTo& distance_to) {
  if (const auto word = register_word(text)) return rw_operand{0, *word, RW_NO_REGISTER};
  if (const auto constant = text.starts_with('$') ? parse_constant(text.substr(1)) : std::nullopt)
    return rw_operand{static_cast<i64>(*constant), RW_NO_REGISTER, RW_NO_REGISTER};
  const std::size_t open = text.find('(');
  if (open == std::string_view::npos || !text.ends_with(')')) return std::nullopt;
  const std::string_view inside = text.substr(open + 1, text.size() - open - 2);
  std::vector<std::string_view> parts = split(inside, ',');
  if (parts.empty()) return std::nullopt;
  if (inside.starts_with(',')) parts.insert(parts.begin(), "");
  const auto base = parts[0].empty() ? RW_NO_REGISTER : register_word(parts[0]);
  const auto index = parts.size() > 1 ? register_word(parts[1]) : RW_NO_REGISTER;
  const u64 scale = parts.size() > 2 ? parse_unsigned(parts[2]).value_or(0) : 1;
  const auto displacement = parse_displacement(text.substr(0, open), parts[0] == "%rip", distance_to);
  if (!base || !index || !displacement || !std::has_single_bit(scale) || scale > 8) return std::nullopt;
  return rw_operand{static_cast<i64>(*displacement), *base, *index, static_cast<u8>(std::countr_zero(scale)),
                    size};
}

void undo_return(CopiedSample& sample, u64 function) {
  Registers& registers = sample.capture->registers;
  const u64 slot = registers[kStackPointer] - sizeof(u64);
  u8* return_address = sample.memory_at(slot, sizeof(u64));
  if (return_address == nullptr) return;
  std::memcpy(return_address, &registers.pc, sizeof(u64));
  registers.set(kStackPointer, slot);
  registers.pc = function;
}

}  // namespace rootward::host

#endif
