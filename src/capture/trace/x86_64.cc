#include "capture/trace/x86_64.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace rootward::trace::x86_64 {
namespace {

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

std::optional<u64> parse_constant(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative ? 1 : 0);
  const auto size = text.starts_with("0x") ? parse_unsigned(text.substr(2), 16) : parse_unsigned(text);
  return size && is_negative ? 0 - *size : size;
}

// A sum of numbers, and of one symbol where the base is %rip.
std::optional<u64> parse_displacement(
    std::string_view text, bool may_have_symbol,
    const std::function<std::optional<i64>(std::string_view)>& distance_to) {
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

rw_operand argument(Convention convention, std::size_t index) {
  const std::string_view names = convention == Convention::syscall ? "%rdi %rsi %rdx %r10 %r8 %r9"
                                 : convention == Convention::go    ? "%rax %rbx %rcx %rdi %rsi %r8"
                                                                   : "%rdi %rsi %rdx %rcx %r8 %r9";
  return {0, register_word(split(names, ' ')[index]).value_or(RW_NO_REGISTER), RW_NO_REGISTER};
}

std::optional<rw_operand> parse_operand(
    std::string_view text, u8 size, const std::function<std::optional<i64>(std::string_view)>& rip_relative) {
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
  const auto displacement = parse_displacement(text.substr(0, open), parts[0] == "%rip", rip_relative);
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

}  // namespace rootward::trace::x86_64
