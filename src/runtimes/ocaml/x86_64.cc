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

std::optional<Detour> x64_raise_at(const ElfFile& elf, u64 linked) {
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
      return Detour{Detour::raise, bytes, x86_64::r11};
  return std::nullopt;
}

// What the direct call at `linked` calls.
Glue glue_called_at(const GlueCode& glue, u64 linked) {
  const Bytes call = glue.elf().bytes_at(linked);
  return call.size() >= kX64CallSize && call[0] == 0xe8 ? glue.at(linked + kX64CallSize + load<i32>(&call[1]))
                                                        : Glue::none;
}

// The collector's stub is a call and a jump. The other has a push of a constant before its call, and a pop
// after it.
std::optional<Detour> x64_stub_at(const GlueCode& glue, u64 linked) {
  constexpr u64 kPopSize = 2;
  const ElfFile& elf = glue.elf();
  const u64 push_size = has_bytes(elf, linked, "\x6a") ? 2 : has_bytes(elf, linked, "\x68") ? 5 : 0;
  for (const u64 call_at : {linked + push_size, linked - kX64CallSize, linked - kX64CallSize - kPopSize}) {
    const Glue called = glue_called_at(glue, call_at);
    if (called != Glue::collects && called != Glue::grows) continue;
    const u64 jump_at = call_at + kX64CallSize + (called == Glue::grows ? kPopSize : 0);
    const Instruction jump = x86_64::decode(elf.bytes_at(jump_at));
    if (jump.flow != Flow::jump || linked > jump_at || (called == Glue::collects && linked < call_at))
      continue;
    const bool has_pushed = called == Glue::grows && linked >= call_at && linked < jump_at;
    return Detour{.bytes_to_pop = static_cast<u8>(has_pushed ? 8 : 0), .target = jump.target(jump_at)};
  }
  return std::nullopt;
}

// Where OCaml was built with frame pointers, its tables miss the `pop %rbp` at a function's end.
bool is_after_last_pop(const Program& program, u64 linked) {
  constexpr u64 kLongestFunction = 1 << 20;
  const ElfFile& elf = program.glue.elf();
  if (!has_bytes(elf, linked - 1, "\x5d")) return false;
  const Instruction next = x86_64::decode(elf.bytes_at(linked));
  if (next.flow == Flow::ret) return true;
  if (next.flow != Flow::jump && next.flow != Flow::indirect_jump) return false;
  const u64 start = program.host.function_start(linked + program.bias) - program.bias;
  const u64 target = next.target(linked);
  if (linked - start > kLongestFunction ||
      (next.flow == Flow::jump && target != start &&
       program.host.function_start(target + program.bias) == start + program.bias))
    return false;
  // That byte may as well be the end of another instruction.
  u64 at = start;
  while (at < linked - 1) at += std::max<u64>(x86_64::decode(elf.bytes_at(at)).length, 1);
  return at == linked - 1;
}

std::optional<Detour> x64_detour_at(const Program& program, u64 linked) {
  if (const std::optional<Detour> stub = x64_stub_at(program.glue, linked)) return stub;
  if (const std::optional<Detour> raise = x64_raise_at(program.glue.elf(), linked)) return raise;
  return is_after_last_pop(program, linked) ? std::optional(Detour{Detour::exit, 8}) : std::nullopt;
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

std::optional<StackEnd> x64_leave_switch(const Program& program, const Registers& sampled, Cursor& cursor,
                                         const Memory& memory) {
  const u64 sp = cursor.registers[x86_64::rsp];
  const auto is_code = [&](u64 word) { return program.host.is_code(word); };
  if (cursor.exact && pop_switch_frame(sp, cursor, memory, is_code)) return std::nullopt;

  // A raise records its backtrace on the C stack, and keeps the fiber's stack pointer in r13. The function
  // that it calls has either pushed that first, or left it alone.
  const auto returns_from_glue = [&](u64 word) {
    return glue_called_at(program.glue, word - program.bias - kX64CallSize) != Glue::none;
  };
  constexpr u64 kMostPushes = 7;
  for (u64 slot = sp - 16, kept = 0;
       !cursor.exact && slot >= sampled[x86_64::rsp] && sp - slot <= 8 * kMostPushes; slot -= 8)
    if (memory.read(slot, kept) && pop_switch_frame(kept, cursor, memory, returns_from_glue))
      return std::nullopt;
  if (sampled.has(x86_64::r13) && pop_switch_frame(sampled[x86_64::r13], cursor, memory, returns_from_glue))
    return std::nullopt;
  return StackEnd::runtime;
}

}  // namespace

const Processor kX64Processor{x86_64::decode, x86_64::r14, x64_detour_at, x64_leave_switch};

}  // namespace rootward::ocaml
