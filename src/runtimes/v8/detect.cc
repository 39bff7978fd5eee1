// Steps through V8's builtins and compiled code. Their names come from symbols and from V8's map file.
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/byte_reader.h"
#include "base/flat_map.h"
#include "binary/symbol_table.h"
#include "runtimes/runtime.h"
#include "runtimes/v8/flags.h"
#include "runtimes/v8/frame_state.h"

namespace rootward {
namespace v8 {
namespace {

struct AddressRange {
  u64 start = 0;
  u64 size = 0;
};

// The builtins are the one large stretch of code without unwind tables, which
// finds them in a stripped file too. It begins with the last function before them.
AddressRange find_builtins(const ElfFile& elf) {
  constexpr u64 kSmallest = 1 << 19;
  const ElfFile::Section header = elf.segment(PT_GNU_EH_FRAME);
  ByteReader table(header.bytes);
  table.skip(12);
  AddressRange widest;
  for (std::optional<u64> before; table.remaining() >= 8; table.skip(4)) {
    const u64 start = header.address + table.read<i32>();
    if (before && start - *before > widest.size) widest = {*before, start - *before};
    before = start;
  }
  return widest.size >= kSmallest ? widest : AddressRange{};
}

class V8Runtime final : public Runtime {
 public:
  V8Runtime(MappedBinary mapped, Host& host)
      : mapped_(std::move(mapped)), host_(host), builtins_(find_builtins(*mapped_.binary->elf())) {
    builtins_.start += mapped_.bias;
  }

  bool claims(u64 address) override {
    return host_.is_anonymous_code(address) || (is_builtin(address) && host_.function_start(address) == 0);
  }

  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) override {
    if (!std::exchange(has_run_, true)) note_missing_flags();
    Registers& registers = cursor.registers;
    const u64 pc = registers.pc;
    frames.push_back(host_.native_frame(pc, !cursor.exact));
    if (!registers.has(x86_64::rbp)) return {Step::ended, StackEnd::no_rule};

    const FrameState state = is_builtin(pc) ? builtin_state(pc)
                             : cursor.exact ? compiled_state(registers, memory)
                                            : FrameState{};
    if (state.kind != FrameState::framed) {
      if (leave_frameless(state, cursor, memory)) return {Step::moved};
      if (state.certain) return {Step::ended, StackEnd::runtime};
    }
    return leave_frame(cursor, memory);
  }

 private:
  bool is_builtin(u64 address) const { return address - builtins_.start < builtins_.size; }
  bool is_generated(u64 address) const { return is_builtin(address) || host_.is_anonymous_code(address); }
  Bytes builtin_code(u64 address) const { return mapped_.binary->elf()->bytes_at(address - mapped_.bias); }

  FrameState builtin_state(u64 pc) {
    const auto [state, is_new] = builtin_states_.insert(pc);
    const auto read = [this](u64 address) { return is_builtin(address) ? builtin_code(address) : Bytes{}; };
    if (is_new) *state = frame_state_at(read, pc, CodeKind::builtin);
    return *state;
  }

  // Code that a thread was running a moment ago is still there, but its address may be reused later.
  FrameState compiled_state(const Registers& registers, const Memory& memory) {
    u8 window[320];
    const u64 pc = registers.pc;
    const Bytes code(window, host_.read_live(pc, window));
    const auto read = [&](u64 address) {
      if (is_builtin(address)) return builtin_code(address);
      return address - pc < code.size() ? code.subspan(address - pc) : Bytes{};
    };
    if (!code.empty()) return frame_state_at(read, pc, CodeKind::compiled);

    // Without the code, the top of the stack must tell.
    u64 top = 0;
    memory.read(registers[x86_64::rsp], top);
    return {FrameState::on_stack, false, top == registers[x86_64::rbp] ? 8U : 0U};
  }

  static void move(Cursor& cursor, u64 pc, u64 sp, u64 fp) {
    cursor.exact = false;
    cursor.registers.forget_all();
    cursor.registers.pc = pc;
    cursor.registers.set(x86_64::rsp, sp);
    cursor.registers.set(x86_64::rbp, fp);
  }

  bool leave_frameless(const FrameState& state, Cursor& cursor, const Memory& memory) {
    const Registers& registers = cursor.registers;
    u64 sp = registers[x86_64::rsp];
    u64 caller = 0;
    if (state.kind == FrameState::in_register && registers.has(state.where)) caller = registers[state.where];
    if (state.kind == FrameState::on_stack && memory.read(sp + state.where, caller))
      sp += state.where + sizeof(u64);
    if (!(state.certain ? host_.is_code(caller) : is_generated(caller))) return false;
    move(cursor, caller, sp, registers[x86_64::rbp]);
    return true;
  }

  static Step leave_frame(Cursor& cursor, const Memory& memory) {
    const u64 fp = cursor.registers[x86_64::rbp];
    if (fp < cursor.registers[x86_64::rsp]) return {Step::ended, StackEnd::no_progress};
    u64 saved[2];
    if (!memory.read(fp, saved[0]) || !memory.read(fp + 8, saved[1]))
      return {Step::ended, StackEnd::unreadable};
    move(cursor, saved[1], fp + sizeof saved, saved[0]);
    return {Step::moved};
  }

  void note_missing_flags() {
    if (!host_.is_live()) return;
    const auto arguments = read_file(fmt::format("/proc/{}/cmdline", host_.pid()));
    const auto environment = read_file(fmt::format("/proc/{}/environ", host_.pid()));
    if (!arguments || !environment || arguments->empty() || environment->empty()) return;
    std::string options = *arguments + *environment;
    std::replace(options.begin(), options.end(), '_', '-');
    const auto has = [&options](std::string_view flag) { return options.find(flag) != std::string::npos; };
    if (!has(kInterpreterFlag) || !(has(kMapFlag) || has("--perf-prof")))
      host_.note(fmt::format("JavaScript frames have names only if node runs with {} {}.", kMapFlag,
                             kInterpreterFlag));
  }

  MappedBinary mapped_;
  Host& host_;
  AddressRange builtins_;
  FlatMap<FrameState> builtin_states_;
  bool has_run_ = false;
};

}  // namespace
}  // namespace v8

std::unique_ptr<Runtime> detect_v8(const MappedBinary& mapped, Host& host) {
  const ElfFile& elf = *mapped.binary->elf();
  if (elf.arch() != Arch::x86_64 || !SymbolTable(elf, SHT_DYNSYM).find("_ZN2v82V810GetVersionEv"))
    return nullptr;
  return std::make_unique<v8::V8Runtime>(mapped, host);
}

}  // namespace rootward
