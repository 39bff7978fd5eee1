// Steps through V8's builtins and compiled code. Builtins are named by symbols, and JavaScript from the heap.
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>

#include "binary/symbol_table.h"
#include "isa/aarch64/decoder.h"
#include "runtimes/v8/builtins.h"
#include "runtimes/v8/code_names.h"
#include "runtimes/v8/frame_state.h"
#include "runtimes/v8/script_frames.h"
#include "runtimes/work_budget.h"
#include "unwind/frame_rule.h"

namespace rootward::v8 {
namespace {

// The first makes V8 write /tmp/perf-PID.map. The second gives each interpreted function its own address.
constexpr std::string_view kMapFlag = "--perf-basic-prof";
constexpr std::string_view kInterpreterFlag = "--interpreted-frames-native-stack";

class V8Runtime final : public Runtime {
 public:
  V8Runtime(const MappedBinary& mapped, BuiltinRange builtins, const std::optional<Layout>& layout,
            Host& host)
      : host_(host),
        binary_(mapped.binary),
        is_aarch64_(mapped.binary->elf()->arch() == Arch::aarch64),
        abi_(abi_of(mapped.binary->elf()->arch())),
        frame_state_at_(is_aarch64_ ? aarch64_frame_state : x86_64_frame_state),
        builtins_(mapped, builtins, host),
        readable_address_(builtins.start + builtins.size / 2 + mapped.bias),
        budget_(host) {
    if (layout)
      scripts_.emplace(host, *layout, budget_);
    else
      problem_ = fmt::format("Rootward cannot read the heap of this build of V8 {}.", version_of(*binary_));
  }

  void begin(const Capture& capture, u64 time, i32 tid) override {
    budget_.renew(capture);
    dispatch_.reset();
    if (scripts_) scripts_->begin(time, tid);
  }

  bool claims(u64 address) override {
    return host_.is_anonymous_code(address) || builtins_.linked_address(address);
  }

  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) override {
    const Cursor callee = cursor;
    const CodeSite site = site_at(callee.registers.pc);
    bool is_framed = false;
    const Step step = leave(site, cursor, memory, is_framed);
    frames.push_back(name(site, callee, is_framed, memory));
    if (site.uses_callers_frame && is_framed && step.kind == Step::moved)
      frames.push_back(scripts_->unknown());
    return step;
  }

  bool begin_chain(u64 time, i32 tid) override {
    begin({}, time, tid);
    has_chain_time_ = true;
    return reads_heap();
  }

  std::optional<ChainFrame> name_in_chain(u64 address, bool is_return) override {
    if (host_.memory().kind() == TargetMemory::Kind::none) return std::nullopt;
    is_in_chain_ = true;
    const CodeSite site = site_at(address);
    std::optional<FrameId> frame;
    if (site.role == Role::compiled && has_chain_time_ && !host_.has_jit_names() && reads_heap())
      frame = scripts_->compiled(address, is_return, {});
    if (!frame) frame = host_.native_frame(site.named_at, is_return);
    is_in_chain_ = false;
    return ChainFrame{*frame};
  }

  // Where the heap is of no use, only a map that the user asked for can name the frames.
  const UnreadRuntime* unread_at(u64 address, CodeOrigin origin) override {
    if (!is_in_chain_ && reads_heap()) return nullptr;
    if (!flags_) read_flags();
    const bool has_names = host_.has_jit_names();
    if (origin == CodeOrigin::unnamed_jit) return has_names ? nullptr : &unread_;
    const bool names_interpreted = has_names && flags_->names_interpreted;
    return !names_interpreted && is_interpreter(address) ? &unread_ : nullptr;
  }

 private:
  // As far as they can be read.
  struct Flags {
    bool names_interpreted = true;
  };

  enum class Role : u8 {
    compiled,
    builtin,
    script_builtin,   // A builtin whose frame is that of an interpreted or a baseline function.
    unnamed_builtin,  // Either of the two, in a stripped file.
  };

  struct CodeSite {
    u64 named_at = 0;  // A builtin's copy has the original's name.
    Role role = Role::compiled;
    FrameState state{};
    bool uses_callers_frame = false;  // So to leave it is to pass over a function.
  };

  // The registers of the interpreter, as a bytecode's handler had them.
  struct Dispatch {
    Tagged bytecode = 0;
    u64 offset = 0;
  };

  Role role_of_builtin(u64 linked) const {
    const std::optional<ElfSymbol> symbol = binary_->function_at(linked);
    if (!symbol || !symbol->name.starts_with("Builtins_")) return Role::unnamed_builtin;
    for (const std::string_view part : {"_InterpreterEntryTrampoline", "InterpreterEnterAt",
                                        "_BaselineOutOfLinePrologue", "_BaselineLeaveFrame"})
      if (symbol->name.find(part) != std::string_view::npos) return Role::script_builtin;
    return Role::builtin;
  }

  CodeSite site_at(u64 address) {
    if (const CodeSite* known = sites_.find(address)) return *known;
    const auto linked = builtins_.linked_address(address);
    if (!linked) return sites_[address] = {address};
    const auto read = [this](u64 at) { return builtins_.code_at(at); };
    return sites_[address] = {builtins_.original_address(*linked), role_of_builtin(*linked),
                              frame_state_at_(read, *linked, CodeKind::builtin), is_deoptimizer(*linked)};
  }

  bool is_deoptimizer(u64 linked) const {
    const std::optional<ElfSymbol> symbol = binary_->function_at(linked);
    return scripts_ && symbol && symbol->name.starts_with("Builtins_DeoptimizationEntry");
  }

  // We may lack the right to read the process, or it may have ended before its first sample reached us.
  bool reads_heap() {
    if (!is_readable_) {
      u8 byte[1];
      is_readable_ = scripts_ && host_.memory().read(readable_address_, byte) == sizeof byte;
    }
    return *is_readable_;
  }

  FrameId name(const CodeSite& site, const Cursor& cursor, bool is_framed, const Memory& memory) {
    const Registers& registers = cursor.registers;
    const auto native = [&] { return host_.native_frame(site.named_at, !cursor.exact); };
    const std::optional<Dispatch> dispatch = std::exchange(dispatch_, std::nullopt);
    if (!reads_heap()) return native();
    if (cursor.exact && (site.role == Role::builtin || site.role == Role::unnamed_builtin))
      dispatch_ = Dispatch{registers[is_aarch64_ ? 20 : 12], registers[is_aarch64_ ? 19 : 9]};
    if (site.role == Role::builtin) return native();
    FrameSlots slots(memory, registers[abi_.fp], registers[abi_.sp], binary_->elf()->arch());
    // Code without a frame that WebAssembly has called is nearly always of the same module.
    if (!is_framed && !scripts_->is_webassembly(slots)) slots = {};
    if (site.role == Role::compiled) {
      // Until a function has saved its closure, that is in a register.
      if (slots.closure == 0 && cursor.exact) slots.closure = registers[is_aarch64_ ? 1 : 5];
      if (const auto frame = scripts_->compiled(registers.pc, !cursor.exact, slots)) return *frame;
      if (host_.has_jit_names()) return native();
      return scripts_->is_webassembly(slots) ? scripts_->webassembly() : scripts_->unknown();
    }
    if (!slots.may_hold_bytecode()) return native();
    // A handler saves its offset in the frame only before it calls.
    if (dispatch && dispatch->bytecode == slots.bytecode && dispatch->offset >> 31 == 0)
      slots.bytecode_offset = dispatch->offset << 32;
    if (const auto frame = scripts_->interpreted(slots)) {
      if (site.role == Role::unnamed_builtin && !cursor.exact)
        sites_[registers.pc].role = Role::script_builtin;
      return *frame;
    }
    return site.role == Role::script_builtin ? scripts_->unknown() : native();
  }

  Step leave(const CodeSite& site, Cursor& cursor, const Memory& memory, bool& is_framed) {
    const Registers& registers = cursor.registers;
    if (!registers.has(abi_.fp)) return {Step::ended, StackEnd::no_rule};
    // Signal frames can lead round in a circle, and an interrupted frame takes the longest.
    if (!budget_.work(cursor.exact ? instruction_budget(CodeKind::builtin) : 1))
      return {Step::ended, StackEnd::runtime};

    // Compiled code has a frame whenever it makes a call.
    const FrameState state =
        site.role != Role::compiled || !cursor.exact ? site.state : compiled_state(registers, memory);
    const bool is_clobbered = is_aarch64_ && !cursor.exact && state.kind == FrameState::in_register;
    if (state.kind != FrameState::framed && !is_clobbered) {
      if (leave_frameless(state, cursor, memory)) return {Step::moved};
      // The deoptimizer builds a frame, and then returns to the start of a builtin that goes on in it.
      if (state.certain && (cursor.exact || !starts_builtin(registers.pc)))
        return {Step::ended, StackEnd::runtime};
    }
    is_framed = true;
    return leave_frame(cursor, memory);
  }

  // Padding comes before each, and no call ends in that byte.
  bool starts_builtin(u64 address) {
    const std::optional<u64> linked = builtins_.linked_address(address);
    const Bytes before = linked ? builtins_.code_at(*linked - 1) : Bytes{};
    return address % kCodeAlignment == 0 && !before.empty() && before[0] == 0xcc;
  }

  // Code that a thread was running a moment ago is still there, but its address may be reused later.
  FrameState compiled_state(const Registers& registers, const Memory& memory) {
    u8 window[320];
    const u64 pc = registers.pc;
    const u64 start = pc / kCodeAlignment * kCodeAlignment;
    const Bytes code(window, host_.memory().read(start, window));
    const auto read = [&](u64 address) {
      if (address - start < code.size()) return code.subspan(address - start);
      const auto linked = builtins_.linked_address(address);
      return linked ? builtins_.code_at(*linked) : Bytes{};
    };
    if (!code.empty()) return frame_state_at_(read, pc, CodeKind::compiled);

    // Without the code, the top of the stack must tell. A link register looks the same with a frame or
    // without.
    if (is_aarch64_) return {FrameState::framed};
    u64 top = 0;
    memory.read(registers[abi_.sp], top);
    return {FrameState::on_stack, false, top == registers[abi_.fp] ? 8U : 0U};
  }

  u64 unsigned_address(u64 address) const {
    return is_aarch64_ ? aarch64::strip_signature(address) : address;
  }

  void move(Cursor& cursor, u64 pc, u64 sp, u64 fp) const {
    cursor.exact = false;
    // Code that C calls saves registers above its frame record.
    cursor.sp_is_vague = is_aarch64_;
    cursor.registers.forget_all();
    cursor.registers.pc = pc;
    cursor.registers.set(abi_.sp, sp);
    cursor.registers.set(abi_.fp, fp);
  }

  bool leave_frameless(const FrameState& state, Cursor& cursor, const Memory& memory) {
    const Registers& registers = cursor.registers;
    u64 sp = registers[abi_.sp];
    u64 caller = 0;
    if (state.kind == FrameState::in_register && registers.has(state.where)) caller = registers[state.where];
    if (state.kind == FrameState::on_stack && memory.read(sp + state.where, caller))
      sp += state.where + sizeof(u64);
    caller = unsigned_address(caller);
    if (!(state.certain ? host_.is_code(caller) : claims(caller))) return false;
    move(cursor, caller, sp, registers[abi_.fp]);
    return true;
  }

  Step leave_frame(Cursor& cursor, const Memory& memory) const {
    const u64 fp = cursor.registers[abi_.fp];
    // The deoptimizer takes a frame off the stack before it builds others in its place.
    if (fp < cursor.registers[abi_.sp]) return {Step::ended, StackEnd::runtime};
    u64 saved[2];
    if (!memory.read(fp, saved[0]) || !memory.read(fp + 8, saved[1]))
      return {Step::ended, StackEnd::unreadable};
    move(cursor, unsigned_address(saved[1]), fp + sizeof saved, saved[0]);
    return {Step::moved};
  }

  // Every interpreted function has its frame in this builtin. In a stripped file, any may be the one.
  bool is_interpreter(u64 address) {
    const auto [known, is_new] = is_interpreter_.insert(address);
    if (!is_new) return *known;
    const std::optional<u64> linked = builtins_.linked_address(address);
    const std::optional<ElfSymbol> symbol = linked ? binary_->function_at(*linked) : std::nullopt;
    const bool is_named = symbol && symbol->name.starts_with("Builtins_");
    return *known = linked && (!is_named || symbol->name.starts_with("Builtins_InterpreterEntryTrampoline"));
  }

  void read_flags() {
    flags_ = Flags{};
    if (is_in_chain_ && reads_heap()) {
      unread_.note =
          "A chain of frame pointers does not tell which functions V8 interprets, and names only some of "
          "those that it compiled. Leave out --call-graph fp.";
    } else {
      unread_.note = fmt::format(
          "{} Its JavaScript frames have names only if it runs with {} {}, and without --jitless.",
          problem_.empty() ? "The memory of a node process could not be read." : problem_, kMapFlag,
          kInterpreterFlag);
    }
    if (host_.memory().kind() != TargetMemory::Kind::running) return;
    const auto arguments = read_file(fmt::format("/proc/{}/cmdline", host_.pid()));
    const auto environment = read_file(fmt::format("/proc/{}/environ", host_.pid()));
    if (!arguments || !environment || arguments->empty() || environment->empty()) return;
    std::string options = *arguments + *environment;
    std::replace(options.begin(), options.end(), '_', '-');
    flags_->names_interpreted = options.find(kInterpreterFlag) != std::string::npos;
  }

  Host& host_;
  std::shared_ptr<Binary> binary_;
  bool is_aarch64_;
  Abi abi_;
  FrameState (*frame_state_at_)(const CodeReader& read, u64 address, CodeKind kind);
  Builtins builtins_;
  u64 readable_address_;  // Among the builtins, since `mapped` may be V8's second mapping of only those.
  WorkBudget budget_;
  std::optional<ScriptFrames> scripts_;
  std::string problem_;  // Why there is none.
  std::optional<bool> is_readable_;
  std::optional<Dispatch> dispatch_;
  bool is_in_chain_ = false;
  bool has_chain_time_ = false;  // The addresses of a trace come without one.
  HashMap<u64, CodeSite> sites_;
  HashMap<u64, bool> is_interpreter_;
  std::optional<Flags> flags_;
  UnreadRuntime unread_{"JavaScript", ""};
};

class V8Image final : public RuntimeImage {
 public:
  explicit V8Image(const Binary& binary)
      : builtins_(find_builtins(*binary.elf())), layout_(read_layout(binary)) {}

  // All interpreted functions have the same return address.
  bool needs_stack_copy() const override { return layout_.has_value(); }

  std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) override {
    return std::make_unique<V8Runtime>(mapped, builtins_, layout_, host);
  }

 private:
  BuiltinRange builtins_;
  std::optional<Layout> layout_;
};

std::unique_ptr<RuntimeImage> recognise(const Binary& binary) {
  const ElfFile& elf = *binary.elf();
  if (elf.arch() == Arch::other || !SymbolTable(elf, SHT_DYNSYM).find("_ZN2v82V810GetVersionEv"))
    return nullptr;
  return std::make_unique<V8Image>(binary);
}

}  // namespace

const RuntimeType& runtime_type() {
  static constexpr RuntimeType kType{.recognise = recognise, .parse_jit_name = parse_code_name};
  return kType;
}

}  // namespace rootward::v8
