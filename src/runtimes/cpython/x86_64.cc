#include "isa/x86_64/decoder.h"
#include "runtimes/cpython/processor.h"

namespace rootward::cpython {
namespace x64 {
namespace {

constexpr u64 kTrampolineFrame = 8;

// A thread's description starts at the TLS base.
void locate_thread_keys(bool is_musl, cpython_plan& plan) {
  plan.thread_keys = is_musl ? 0x80 : 0x510;
  plan.entry_words = is_musl ? 1 : 2;
  plan.tls_table = 8;
}

// Only conditional jumps count, since the others may be tail calls.
std::vector<u64> jumps_out_of(Bytes code, u64 address) {
  constexpr u8 kLongJumpLength = 6;  // A short jump cannot reach another section.
  std::vector<u64> targets;
  for (u64 at = 0; at < code.size();) {
    const Instruction next = x86_64::decode(code.subspan(at));
    if (next.flow == Flow::undecodable) break;
    if (next.flow == Flow::conditional && next.length == kLongJumpLength && next.target(at) >= code.size())
      targets.push_back(address + next.target(at));
    at += next.length;
  }
  return targets;
}

bool in_epilogue(const ElfFile& elf, u64 address) {
  // The last register to be popped is r15 or rbp.
  const std::string_view code = as_text(elf.bytes_at(address - 1)).substr(0, 48);
  return code.find("\x5f\xc3") != code.npos || code.find("\x5d\xc3") != code.npos;
}

// add %REG, %rsp; add %REG, %rbp
std::size_t find_stack_switch(Bytes code) {
  for (std::size_t at = 0; at + 6 <= code.size(); ++at) {
    const u8* const bytes = code.data() + at;
    if ((bytes[0] & 0xfb) == 0x48 && bytes[1] == 1 && (bytes[2] & 0xc7) == 0xc4 && bytes[3] == bytes[0] &&
        bytes[4] == 1 && bytes[5] == bytes[2] + 1)
      return at;
  }
  return std::string_view::npos;
}

u64 call_before(const ElfFile& elf, u64 address) {
  constexpr u8 kLength = 5;
  const Instruction call = x86_64::decode(elf.bytes_at(address - kLength));
  return call.flow == Flow::call && call.length == kLength ? call.target(address - kLength) : 0;
}

std::optional<u64> trampoline_depth(Bytes bytes) {
  // A trampoline from each of its instructions on, with or without a frame pointer.
  static constexpr std::pair<std::string_view, u64> kTails[] = {
      {"\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3", 0},
      {"\xff\xd1\x48\x83\xc4\x08\xc3", kTrampolineFrame},
      {"\x48\x83\xc4\x08\xc3", kTrampolineFrame},
      {"\x55\x48\x89\xe5\xff\xd1\x5d\xc3", 0},
      {"\x48\x89\xe5\xff\xd1\x5d\xc3", kTrampolineFrame},
      {"\xff\xd1\x5d\xc3", kTrampolineFrame},
      {"\x5d\xc3", kTrampolineFrame},
      {"\xc3", 0},
  };
  constexpr std::string_view kEndbr = "\xf3\x0f\x1e\xfa";
  std::string_view code = as_text(bytes);
  if (code.starts_with(kEndbr)) code.remove_prefix(kEndbr.size());
  for (const auto& [tail, depth] : kTails)
    if (code.starts_with(tail)) return depth;
  return std::nullopt;
}

std::optional<Cursor> pop_trampoline(Cursor cursor, const Memory& memory, u64 depth) {
  Registers& registers = cursor.registers;
  const u64 sp = registers[x86_64::rsp];
  if (!memory.read(sp + depth, registers.pc)) return std::nullopt;
  u64 saved = 0;
  if (depth != 0 && registers[x86_64::rbp] == sp && memory.read(sp, saved)) registers.set(x86_64::rbp, saved);
  registers.set(x86_64::rsp, sp + depth + 8);
  cursor.exact = false;
  return cursor;
}

}  // namespace
}  // namespace x64

const Processor kX64{x64::locate_thread_keys, x64::jumps_out_of,  x64::in_epilogue,
                     x64::find_stack_switch,  x64::call_before,   x64::trampoline_depth,
                     x64::kTrampolineFrame,   x64::pop_trampoline};

}  // namespace rootward::cpython
