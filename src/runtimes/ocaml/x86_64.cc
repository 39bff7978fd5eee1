// OCaml on x86-64.
#include "isa/x86_64/decoder.h"
#include "runtimes/ocaml/processor.h"

namespace rootward::ocaml {
namespace {

constexpr unsigned kX64CallSize = 5;

// In a pattern, '?' stands for the offset of a field in the domain's state.
bool has_bytes(const ElfFile& elf, u64 address, std::string_view pattern) {
  const std::string_view code = as_text(elf.bytes_at(address)).substr(0, pattern.size());
  return std::ranges::equal(code, pattern,
                            [](char byte, char wanted) { return wanted == '?' || byte == wanted; });
}

std::optional<Raise> x64_raise_at(const ElfFile& elf, u64 linked) {
  constexpr std::string_view kInline = "\x41\x8f\x46?\x41\x5b\x41\xff\xe3";  // pop; pop %r11; jmp *%r11
  constexpr std::string_view kReturning = "\x41\x8f\x46?\xc3";               // pop; ret
  constexpr std::string_view kThroughR11 = "\x4d\x8d\x5e?\x41\x8f\x03\xc3";  // lea; pop (%r11); ret
  constexpr std::string_view kCutsStack = "\x49\x8b\x66?";                   // mov ?(%r14),%rsp
  // Each has how far into its pattern the instruction is.
  static constexpr std::tuple<std::string_view, u64, u8> kPlaces[] = {
      {kInline, 0, 16},   {kInline, 4, 8},      {kInline, 6, 0},      {kReturning, 0, 16},
      {kReturning, 4, 8}, {kThroughR11, 0, 16}, {kThroughR11, 4, 16}, {kThroughR11, 7, 8}};
  for (const auto& [pattern, offset, bytes] : kPlaces)
    if (has_bytes(elf, linked - offset, pattern) &&
        has_bytes(elf, linked - offset - kCutsStack.size(), kCutsStack))
      return Raise{bytes, x86_64::r11};
  return std::nullopt;
}

// These functions push nothing but rbp, and that only where OCaml was built with frame pointers.
template <class Accept>
bool pop_switch_frame(u64 sp, Cursor& cursor, const Memory& memory, Accept is_return_address) {
  constexpr u64 kMostPushed = 2 * sizeof(u64);
  std::optional<u64> fp;
  if (cursor.registers.has(x86_64::rbp)) fp = cursor.registers[x86_64::rbp];
  for (u64 slot = sp, word = 0; slot - sp <= kMostPushed && memory.read(slot, word);
       slot += sizeof word, fp = word) {
    if (!is_return_address(word)) continue;
    cursor = {.registers = {}, .exact = false};
    cursor.registers.pc = word;
    cursor.registers.set(x86_64::rsp, slot + sizeof word);
    if (fp) cursor.registers.set(x86_64::rbp, *fp);
    return true;
  }
  return false;
}

std::optional<StackEnd> x64_leave_switch(const Switch& place, Cursor& cursor, const Memory& memory) {
  const u64 sp = cursor.registers[x86_64::rsp];
  const auto is_code = [&](u64 word) { return place.host.is_code(word); };
  if (cursor.exact && pop_switch_frame(sp, cursor, memory, is_code)) return std::nullopt;

  // A raise records its backtrace on the C stack, and keeps the fiber's stack pointer in r13. The function
  // that it calls has either pushed that first, or left it alone.
  const auto returns_from_glue = [&](u64 word) {
    const u64 call_at = word - place.bias - kX64CallSize;
    const Instruction call = x86_64::decode(place.glue.elf().bytes_at(call_at));
    return call.flow == Flow::call && place.glue.at(call.target(call_at)) != Glue::none;
  };
  constexpr u64 kMostPushes = 7;
  for (u64 slot = sp - 16, kept = 0;
       !cursor.exact && slot >= place.sampled[x86_64::rsp] && sp - slot <= 8 * kMostPushes; slot -= 8)
    if (memory.read(slot, kept) && pop_switch_frame(kept, cursor, memory, returns_from_glue))
      return std::nullopt;
  if (place.sampled.has(x86_64::r13) &&
      pop_switch_frame(place.sampled[x86_64::r13], cursor, memory, returns_from_glue))
    return std::nullopt;
  return StackEnd::runtime;
}

}  // namespace

const Processor kX64Processor{x86_64::decode, x86_64::r14, kX64CallSize, x64_raise_at, x64_leave_switch};

}  // namespace rootward::ocaml
