// Each native frame of _PyEval_EvalFrameDefault runs one or more Python frames,
// which take its place in the stack. The interpreter links a small structure in
// that native frame into the thread's list of frames, so its address says which
// native frame they belong to, and nothing has to be counted or guessed.
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "binary/symbol_table.h"
#include "runtimes/as_capture_plan.h"
#include "runtimes/cpython/frames.h"
#include "runtimes/cpython/layout.h"
#include "runtimes/cpython/processor.h"
#include "unwind/frame_rule.h"

namespace rootward::cpython {
namespace {

constexpr std::string_view kLoopSymbol = "_PyEval_EvalFrameDefault";

constexpr u64 kPrologueBytes = 256;
constexpr u64 kLargestLoop = 4 << 20;

// The interpreter runs some Python code before it turns its trampolines on.
constexpr u32 kStartUpSamples = 30;
constexpr u64 kStartUpNanoseconds = 200'000'000;

const Processor* processor_of(const ElfFile& elf) {
  return elf.arch() == Arch::x86_64 ? &kX64 : elf.arch() == Arch::aarch64 ? &kAarch64 : nullptr;
}

class PythonRuntime final : public Runtime {
 public:
  PythonRuntime(MappedBinary mapped, const ElfSymbol& loop, u32 minor, const cpython_plan& plan, Host& host)
      : mapped_(std::move(mapped)),
        processor_(*processor_of(*mapped_.binary->elf())),
        sp_(abi_of(mapped_.binary->elf()->arch()).sp),
        loop_(loop),
        minor_(minor),
        host_(host),
        has_plan_(host.set_plan(PlanKind::cpython, as_capture_plan(plan))),
        python_(plan, host) {}

  bool claims(u64 address) override {
    if (in_interpreter(address)) return in_loop(address);
    return has_trampolines_ && host_.is_anonymous_code(address) && trampoline_depth(address);
  }

  void begin(const Capture& capture, u64 time, i32 /*tid*/) override {
    python_.read(capture);
    time_ = time;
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

 private:
  bool in_interpreter(u64 address) const {
    return !mapped_.binary->elf()->bytes_at(address - mapped_.bias).empty();
  }

  bool in_loop(u64 address) {
    if (address - mapped_.bias - loop_.address < loop_.size) return true;
    if (!cold_parts_) {
      const Bytes code = mapped_.binary->elf()->bytes_at(loop_.address);
      cold_parts_.emplace();
      for (const u64 target : processor_.jumps_out_of(
               code.first(std::min<u64>({code.size(), loop_.size, kLargestLoop})), loop_.address))
        if (const u64 start = host_.function_start(target + mapped_.bias)) (*cold_parts_)[start] = true;
    }
    return cold_parts_->find(host_.function_start(address)) != nullptr;
  }

  std::optional<u64> trampoline_depth(u64 address) {
    std::array<u8, 32> code{};
    return processor_.trampoline_depth(Bytes(code).first(host_.read_live(address, code)));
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
    if (!has_plan_) {
      if (is_newest) note_missing_frames();
      return {Step::moved};
    }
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

  void note_missing_frames() {
    if (has_noted_ || has_trampolines_) return;
    if (bare_samples_++ == 0) first_bare_time_ = time_;
    const bool may_have_trampolines = minor_ >= 12;
    if (may_have_trampolines &&
        (bare_samples_ < kStartUpSamples || time_ - first_bare_time_ < kStartUpNanoseconds))
      return;
    has_noted_ = true;
    host_.note(
        fmt::format("Stacks of Python 3.{} show the interpreter, but no Python functions. To see them, "
                    "record with rootward as root and without --call-graph{}.",
                    minor_, may_have_trampolines ? ", or start Python with -X perf" : ""));
  }

  MappedBinary mapped_;
  const Processor& processor_;
  unsigned sp_;
  ElfSymbol loop_;
  u32 minor_;
  Host& host_;
  bool has_plan_;
  Frames python_;
  std::optional<HashMap<u64, bool>> cold_parts_;  // Where they start.
  bool has_trampolines_ = false;

  bool has_noted_ = false;
  u32 bare_samples_ = 0;
  u64 first_bare_time_ = 0;

  // The walk in progress.
  u64 time_ = 0;
  bool is_newest_loop_ = true;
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
  plan.salt = std::random_device()();
  return plan;
}

}  // namespace
}  // namespace rootward::cpython

namespace rootward {

std::unique_ptr<Runtime> detect_cpython(const MappedBinary& mapped, Host& host) {
  const Binary& binary = *mapped.binary;
  const SymbolTable exported(*binary.elf(), SHT_DYNSYM);
  // A program that has the interpreter linked in need not export it.
  if (!exported.find("PyEval_EvalFrameEx") && binary.elf()->find_section(".PyRuntime") == nullptr)
    return nullptr;

  const Bytes version_bytes = cpython::content_of(binary, "Py_Version");
  const u32 version = version_bytes.size() >= sizeof(u32) ? load<u32>(version_bytes.data()) : 0;
  const std::optional<ElfSymbol> loop = binary.find_symbol(cpython::kLoopSymbol);
  const Result<cpython_plan> plan = cpython::plan_for(binary, version);
  if (!plan || !loop) {
    host.note(fmt::format(
        "The Python in {} is {}, so its stacks have only native frames. "
        "Rootward reads the default builds of CPython 3.11 to 3.14 on x86-64 and aarch64.",
        base_name(binary.identity().path), plan ? "a build without symbols" : plan.error().message));
    return nullptr;
  }
  return std::make_unique<cpython::PythonRuntime>(mapped, *loop, cpython::minor_of(version), *plan, host);
}

}  // namespace rootward
