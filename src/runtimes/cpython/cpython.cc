// Each native frame of _PyEval_EvalFrameDefault runs one or more Python frames,
// which take its place in the stack. The interpreter links a small structure in
// that native frame into the thread's list of frames, so its address says which
// native frame they belong to, and nothing has to be counted or guessed.
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "binary/symbol_table.h"
#include "runtimes/cpython/frames.h"
#include "runtimes/cpython/layout.h"
#include "runtimes/cpython/processor.h"
#include "runtimes/cpython/stopped_copy.h"
#include "runtimes/unread_image.h"
#include "unwind/frame_rule.h"

namespace rootward::cpython {
namespace {

constexpr std::string_view kLoopSymbol = "_PyEval_EvalFrameDefault";
constexpr std::string_view kOldLoopSymbol = "PyEval_EvalFrameEx";  // Since 3.6 it only calls the other.

constexpr u64 kPrologueBytes = 256;
constexpr u64 kLargestLoop = 4 << 20;

const Processor* processor_of(const ElfFile& elf) {
  return elf.arch() == Arch::x86_64 ? &kX64 : elf.arch() == Arch::aarch64 ? &kAarch64 : nullptr;
}

// An address in each of the parts that the compiler split off from the loop as cold.
std::vector<u64> cold_parts_of(const ElfFile& elf, const ElfSymbol& loop) {
  if (processor_of(elf) == nullptr) return {};
  const Bytes code = elf.bytes_at(loop.address);
  return processor_of(elf)->jumps_out_of(code.first(std::min<u64>({code.size(), loop.size, kLargestLoop})),
                                         loop.address);
}

// What the file of a version that we can read shows.
struct Interpreter {
  ElfSymbol loop;
  u32 minor = 0;
  cpython_plan plan{};
  UnreadRuntime without_plan;
  std::optional<std::vector<u64>> cold_parts{};  // Found when first needed.
};

class PythonRuntime final : public Runtime {
 public:
  PythonRuntime(MappedBinary mapped, Interpreter& interpreter, Host& host)
      : mapped_(std::move(mapped)),
        interpreter_(interpreter),
        processor_(*processor_of(*mapped_.binary->elf())),
        sp_(abi_of(mapped_.binary->elf()->arch()).sp),
        loop_(interpreter.loop),
        minor_(interpreter.minor),
        host_(host),
        python_(interpreter.plan, host) {}

  bool claims(u64 address) override {
    if (in_interpreter(address)) return in_loop(address);
    return has_trampolines_ && host_.is_anonymous_code(address) && trampoline_depth(address);
  }

  void begin(const Capture& capture, u64 /*time*/, i32 /*tid*/) override {
    python_.read(capture);
    is_newest_loop_ = true;
  }

  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) override {
    const u64 pc = cursor.registers.pc;
    if (in_interpreter(pc)) return step_loop(cursor, memory, frames);
    const std::optional<u64> depth = cursor.exact ? trampoline_depth(pc) : std::nullopt;
    if (!depth || !leave_trampoline(cursor, memory, *depth)) return {Step::native};
    frames.push_back(host_.native_frame(pc, false));
    return {Step::moved};
  }

  // A chain comes without a payload, even where waits are traced with BPF in the same recording.
  std::optional<ChainFrame> name_in_chain(u64 /*address*/, bool /*is_return*/) override {
    has_chains_ = true;
    return std::nullopt;
  }

  const UnreadRuntime* unread_at(u64 address, CodeOrigin origin) override {
    if (mapped_.has_plan && !has_chains_) return nullptr;
    const bool is_unread =
        origin == CodeOrigin::unnamed_jit ? has_trampolines_ : in_interpreter(address) && in_loop(address);
    return is_unread ? &interpreter_.without_plan : nullptr;
  }

 private:
  bool in_interpreter(u64 address) const {
    return !mapped_.binary->elf()->bytes_at(address - mapped_.bias).empty();
  }

  bool in_loop(u64 address) {
    if (address - mapped_.bias - loop_.address < loop_.size) return true;
    if (!cold_parts_) {
      if (!interpreter_.cold_parts) interpreter_.cold_parts = cold_parts_of(*mapped_.binary->elf(), loop_);
      cold_parts_.emplace();
      for (const u64 target : *interpreter_.cold_parts)
        if (const u64 start = host_.function_start(target + mapped_.bias)) (*cold_parts_)[start] = true;
    }
    return cold_parts_->find(host_.function_start(address)) != nullptr;
  }

  std::optional<u64> trampoline_depth(u64 address) {
    std::array<u8, 32> code{};
    return processor_.trampoline_depth(Bytes(code).first(host_.memory().read(address, code)));
  }

  bool leave_trampoline(Cursor& cursor, const Memory& memory, u64 depth) {
    const std::optional<Cursor> caller = processor_.pop_trampoline(cursor, memory, depth);
    if (!caller || !in_interpreter(caller->registers.pc)) return false;
    cursor = *caller;
    if (!std::exchange(has_trampolines_, true)) host_.forget_claims();
    return true;
  }

  Step step_loop(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) {
    const Cursor loop = cursor;
    const bool is_newest = std::exchange(is_newest_loop_, false);
    const auto append_native = [&] { frames.push_back(host_.native_frame(loop.registers.pc, !loop.exact)); };
    if (const std::optional<StackEnd> end = host_.step_native(cursor, memory)) {
      append_native();
      return {Step::ended, *end};
    }
    const u64 top = cursor.registers[sp_];
    const u64 caller = cursor.registers.pc;
    const bool has_trampoline = !in_interpreter(caller) && host_.is_anonymous_code(caller) &&
                                leave_trampoline(cursor, memory, processor_.trampoline_frame);

    const std::optional<Frames::Loop> found = python_.peek();
    if (found && found->anchor >= loop.registers[sp_] && found->anchor < top &&
        !is_half_linked(loop, memory)) {
      python_.take();
      if (found->frames.empty()) append_native();
      frames.insert(frames.end(), found->frames.begin(), found->frames.end());
      return {Step::moved};
    }
    if (has_trampoline) {
      frames.push_back(host_.native_frame(caller, true));
      return {Step::moved};
    }
    if (!found && python_.end() == StackEnd::budget) {
      frames.insert(frames.end(), python_.unfinished().begin(), python_.unfinished().end());
      return {Step::ended, StackEnd::budget};
    }
    append_native();
    if (!mapped_.has_plan) return {Step::moved};
    // The newest loop may run no frames yet, or none any more.
    const bool is_unlinked = is_newest && (found ? found->anchor >= top : python_.end() == StackEnd::root);
    return is_unlinked && may_be_unlinked(loop) ? Step{Step::moved} : Step{Step::ended, StackEnd::runtime};
  }

  bool in_prologue(const Cursor& loop) const {
    return loop.exact && loop.registers.pc - mapped_.bias - loop_.address <= kPrologueBytes;
  }

  // In 3.11 a subinterpreter's loop looks the same, since the thread's key stays with its first interpreter.
  bool may_be_unlinked(const Cursor& loop) const {
    return minor_ > 11 || in_prologue(loop) ||
           (loop.exact && processor_.in_epilogue(*mapped_.binary->elf(), loop.registers.pc - mapped_.bias));
  }

  // Up to 3.12, a loop that is starting points the thread at its structure before
  // it fills that in. What an earlier loop left there may look like a list of
  // frames, but it does not start with the frame that this one was given.
  bool is_half_linked(const Cursor& loop, const Memory& memory) const {
    if (minor_ > 12 || !in_prologue(loop)) return false;
    for (unsigned number = 0; number < Registers::kCount; ++number)
      if (loop.registers.has(number) && loop.registers[number] == python_.newest()) return false;
    std::array<u64, 6> spilled{};
    memory.read(loop.registers[sp_], spilled);
    return std::find(spilled.begin(), spilled.end(), python_.newest()) == spilled.end();
  }

  MappedBinary mapped_;
  Interpreter& interpreter_;
  const Processor& processor_;
  unsigned sp_;
  ElfSymbol loop_;
  u32 minor_;
  Host& host_;
  Frames python_;
  std::optional<HashMap<u64, bool>> cold_parts_;  // Where they start.
  bool has_trampolines_ = false;
  bool has_chains_ = false;
  bool is_newest_loop_ = true;  // In the walk in progress.
};

class PythonImage final : public RuntimeImage {
 public:
  explicit PythonImage(Interpreter interpreter) : interpreter_(std::move(interpreter)) {}

  std::optional<rw_plan> plan(u64 /*bias*/) override { return make_plan(rw_cpython_tag, interpreter_.plan); }

  void collect(StoppedThread& thread, const rw_plan& /*plan*/, u64 /*sp*/) const override {
    collect_from(thread, interpreter_.plan);
  }

  std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) override {
    return std::make_unique<PythonRuntime>(mapped, interpreter_, host);
  }

 private:
  Interpreter interpreter_;
};

Bytes content_of(const Binary& binary, std::string_view symbol) {
  const std::optional<ElfSymbol> found = binary.find_symbol(symbol);
  return found ? binary.elf()->bytes_at(found->address) : Bytes{};
}

Result<cpython_plan> plan_for(const Binary& binary, u32 version) {
  const ElfFile& elf = *binary.elf();
  if (processor_of(elf) == nullptr) return Error{"a build for another processor"};
  RW_ASSIGN(cpython_plan plan, layout_of(version, content_of(binary, "_PyRuntime")));
  // Up to 3.12, Py_TRACE_REFS adds two words to every object.
  if (minor_of(version) <= 12 && SymbolTable(elf, SHT_DYNSYM).find("_Py_ForgetReference"))
    return Error{"a build that traces references"};
  const bool is_musl = as_text(elf.section(".dynstr").bytes).find("libc.musl") != std::string_view::npos ||
                       as_text(elf.section(".interp").bytes).find("ld-musl") != std::string_view::npos;
  processor_of(elf)->locate_thread_keys(is_musl, plan);
  return plan;
}

std::string note_without_plan(u32 minor) {
  constexpr std::string_view kRemedy = "record with rootward as root and without --call-graph";
  if (minor < 12)
    return fmt::format(
        "Stacks of Python 3.{} show the interpreter, but no Python functions. To see them, {}.", minor,
        kRemedy);
  return fmt::format(
      "Some stacks of Python 3.{} lack its functions, which were called while it started or without -X perf. "
      "To see them all, {}.",
      minor, kRemedy);
}

std::unique_ptr<RuntimeImage> unreadable_build(const Binary& binary, std::optional<ElfSymbol> loop,
                                               std::string_view what_it_is) {
  if (!loop) loop = binary.find_symbol(kOldLoopSymbol);
  // With no name to go by, any function of the file may be the loop.
  InterpreterCode code{{loop.value_or(ElfSymbol{.size = ~u64{0}})}};
  if (loop)
    for (const u64 address : cold_parts_of(*binary.elf(), *loop))
      code.functions.push_back({.address = address});
  const std::string note = fmt::format(
      "The Python in {} is {}, so its stacks have only native frames. "
      "Rootward reads the default builds of CPython 3.11 to 3.14 on x86-64 and aarch64.",
      base_name(binary.identity().path), what_it_is);
  return make_unread_image({"Python", note, true}, std::move(code));
}

std::unique_ptr<RuntimeImage> recognise(const Binary& binary) {
  // A program that has the interpreter linked in need not export it.
  if (!SymbolTable(*binary.elf(), SHT_DYNSYM).find(kOldLoopSymbol) &&
      binary.elf()->find_section(".PyRuntime") == nullptr)
    return nullptr;

  const Bytes version_bytes = content_of(binary, "Py_Version");
  const u32 version = version_bytes.size() >= sizeof(u32) ? load<u32>(version_bytes.data()) : 0;
  const std::optional<ElfSymbol> loop = binary.find_symbol(kLoopSymbol);
  const Result<cpython_plan> plan = plan_for(binary, version);
  if (!plan || !loop)
    return unreadable_build(binary, loop, plan ? "a build without symbols" : plan.error().message);
  const u32 minor = minor_of(version);
  return std::make_unique<PythonImage>(
      Interpreter{*loop, minor, *plan, {"Python", note_without_plan(minor), true}});
}

// "py::parse:/app/main.py", as the trampolines are named.
std::optional<FrameDescription> parse_trampoline_name(std::string_view name) {
  constexpr std::string_view kPrefix = "py::";
  if (name.size() <= kPrefix.size() || !name.starts_with(kPrefix)) return std::nullopt;
  name.remove_prefix(kPrefix.size());
  const std::size_t colon = name.find(':');
  const std::string file(colon == std::string_view::npos ? "" : name.substr(colon + 1));
  return FrameDescription{
      .lines = {{std::string(name.substr(0, colon)), file}}, .kind = kPythonKind, .module_path = file};
}

}  // namespace

const RuntimeType& runtime_type() {
  static constexpr RuntimeType kType{.recognise = recognise, .parse_jit_name = parse_trampoline_name};
  return kType;
}

}  // namespace rootward::cpython
