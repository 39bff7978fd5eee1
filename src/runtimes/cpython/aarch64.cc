#include "isa/aarch64/decoder.h"
#include "runtimes/cpython/processor.h"

namespace rootward::cpython {
namespace a64 {
namespace {

using aarch64::kInstructionSize;

constexpr u64 kTrampolineFrame = 16;

// A thread's description ends at the TLS base. glibc's grows and shrinks between releases.
void locate_thread_keys(bool is_musl, cpython_plan& plan) {
  plan.thread_keys = is_musl ? 0x70 : 0x310;
  plan.entry_words = is_musl ? 1 : 2;
  plan.tls_table = is_musl ? -8 : 0;
  plan.thread_size = is_musl ? 200 : CPYTHON_UNKNOWN_SIZE;
}

// A conditional branch cannot reach another section. A jump that follows an epilogue is a tail call.
std::vector<u64> jumps_out_of(Bytes code, u64 address) {
  constexpr u64 kLongestEpilogueTail = 3 * kInstructionSize;
  std::vector<u64> targets;
  u64 epilogue_end = 0;
  for (u64 at = 0; at + kInstructionSize <= code.size(); at += kInstructionSize) {
    const Instruction next = aarch64::decode(code.subspan(at));
    if (next.writes(aarch64::sp)) epilogue_end = at + kLongestEpilogueTail;
    if (const u64 target = next.target(at);
        next.flow == Flow::jump && target >= code.size() && at > epilogue_end)
      targets.push_back(address + target);
    if (next.ends_path()) epilogue_end = 0;
  }
  return targets;
}

bool in_epilogue(const ElfFile& elf, u64 address) {
  constexpr int kLongest = 20;
  for (int count = 0; count < kLongest; ++count, address += kInstructionSize)
    if (const Instruction next = aarch64::decode(elf.bytes_at(address)); next.ends_path() || next.is_call())
      return next.flow == Flow::ret;
  return false;
}

// add sp, sp, xN; add x29, x29, xN
std::size_t find_stack_switch(Bytes code) {
  constexpr u32 kRegister = 31 << 16;
  for (std::size_t at = 0; at + 2 * kInstructionSize <= code.size(); at += kInstructionSize) {
    const auto [first, second] = load<std::array<u32, 2>>(code.data() + at);
    if ((first & ~kRegister) == 0x8b2063ff && second == (0x8b0003bd | (first & kRegister))) return at;
  }
  return std::string_view::npos;
}

u64 call_before(const ElfFile& elf, u64 address) {
  const Instruction call = aarch64::decode(elf.bytes_at(address - kInstructionSize));
  return call.flow == Flow::call ? call.target(address - kInstructionSize) : 0;
}

std::optional<u64> trampoline_depth(Bytes code) {
  constexpr u32 kBody[] = {
      0xa9bf7bfd,  // stp x29, x30, [sp, #-16]!
      0x910003fd,  // mov x29, sp
      0xd63f0060,  // blr x3
      0xa8c17bfd,  // ldp x29, x30, [sp], #16
      0xd65f03c0,  // ret
  };
  // Newer releases sign the return address.
  std::vector<u32> words;
  for (; code.size() >= kInstructionSize; code = code.subspan(kInstructionSize)) {
    const Instruction next = aarch64::decode(code);
    if (next.kind != Instruction::hint) words.push_back(next.word);
    if (next.ends_path()) break;
  }
  if (words.empty() || words.size() > std::size(kBody) ||
      !std::equal(words.begin(), words.end(), std::end(kBody) - words.size()))
    return std::nullopt;
  return words.size() == 1 || words.size() == std::size(kBody) ? 0 : kTrampolineFrame;
}

std::optional<Cursor> pop_trampoline(Cursor cursor, const Memory& memory, u64 depth) {
  Registers& registers = cursor.registers;
  std::array<u64, 2> record{registers[aarch64::fp], registers[aarch64::lr]};
  if (depth == 0 ? !registers.has(aarch64::lr) : !memory.read(registers[aarch64::sp], record))
    return std::nullopt;
  if (depth != 0) registers.set(aarch64::fp, record[0]);
  registers.pc = aarch64::strip_signature(record[1]);
  registers.set(aarch64::sp, registers[aarch64::sp] + depth);
  registers.forget(aarch64::lr);
  cursor.exact = false;
  return cursor;
}

}  // namespace
}  // namespace a64

const Processor kAarch64{a64::locate_thread_keys, a64::jumps_out_of,  a64::in_epilogue,
                         a64::find_stack_switch,  a64::call_before,   a64::trampoline_depth,
                         a64::kTrampolineFrame,   a64::pop_trampoline};

}  // namespace rootward::cpython
