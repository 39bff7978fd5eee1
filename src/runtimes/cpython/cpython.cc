// Recognises CPython in a file, and finds out its version and layout.
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "binary/symbol_table.h"
#include "runtimes/cpython/code_names.h"
#include "runtimes/cpython/greenlet.h"
#include "runtimes/cpython/interpreter.h"
#include "runtimes/cpython/layout.h"
#include "runtimes/cpython/processor.h"
#include "runtimes/cpython/stopped_copy.h"
#include "runtimes/unread_image.h"

namespace rootward::cpython {
namespace {

constexpr std::string_view kOldLoopSymbol = "PyEval_EvalFrameEx";  // Since 3.6 it only calls the other.
constexpr std::string_view kRuntimeSection = ".PyRuntime";

class PythonImage final : public RuntimeImage {
 public:
  explicit PythonImage(Interpreter interpreter) : interpreter_(std::move(interpreter)) {}

  std::optional<rw_plan> plan(u64 /*bias*/) override { return make_plan(rw_cpython_tag, interpreter_.plan); }

  void collect(StoppedThread& thread, const rw_plan& /*plan*/, u64 sp) const override {
    collect_from(thread, interpreter_.plan, sp);
  }

  std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) override {
    return attach_interpreter(mapped, interpreter_, host);
  }

 private:
  Interpreter interpreter_;
};

// Py_Version came with 3.11, and a program that has the interpreter linked in need not keep its name.
u32 python_version(const Binary& binary, Bytes runtime) {
  const std::optional<ElfSymbol> symbol = binary.find_symbol("Py_Version");
  const Bytes content = symbol ? binary.elf()->bytes_at(symbol->address) : Bytes{};
  if (content.size() >= sizeof(u32)) return load<u32>(content.data());
  const u32 version = version_in_runtime(runtime);
  return version != 0 ? version : version_in_constants(binary.elf()->section(".rodata").bytes);
}

void locate_thread_state(const Binary& binary, cpython_plan& plan) {
  const std::optional<ElfSymbol> variable = binary.find_symbol("_Py_tss_gilstate");
  plan.tls_offset = variable ? static_cast<u32>(variable->address) : 0;
  plan.tls_words = 1;
  for (const ElfFile::ProgramHeader& segment : binary.elf()->program_headers())
    if (segment.type == PT_TLS && !variable)
      plan.tls_words = static_cast<u16>(std::clamp<u64>(segment.memory_size / 8, 1, CPYTHON_MOST_TLS_WORDS));
}

Result<cpython_plan> plan_for(const Binary& binary, Bytes runtime) {
  const ElfFile& elf = *binary.elf();
  if (processor_of(elf) == nullptr) return Error{"a build for another processor"};
  RW_ASSIGN(cpython_plan plan, layout_of(python_version(binary, runtime), runtime));
  // Up to 3.12, Py_TRACE_REFS adds two words to every object.
  if (plan.minor <= 12 && SymbolTable(elf, SHT_DYNSYM).find("_Py_ForgetReference"))
    return Error{"a build that traces references"};
  const bool is_musl = as_text(elf.section(".dynstr").bytes).find("libc.musl") != std::string_view::npos ||
                       as_text(elf.section(".interp").bytes).find("ld-musl") != std::string_view::npos;
  processor_of(elf)->locate_thread_keys(is_musl, plan);
  if (plan.minor >= 15) locate_thread_state(binary, plan);
  return plan;
}

std::string note_without_plan(u32 minor) {
  return fmt::format(
      "Stacks of Python 3.{} show the interpreter, but {}. To see them all, record with rootward and "
      "--call-graph "
      "ptrace, or as root and without --call-graph.",
      minor, minor < 12 ? "no Python functions" : "only the Python functions that were called under -X perf");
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
      "Rootward reads the releases of CPython from 3.8 on, on x86-64 and aarch64.",
      base_name(binary.identity().path), what_it_is);
  return make_unread_image({"Python", note, true}, std::move(code));
}

std::unique_ptr<RuntimeImage> recognise(const Binary& binary) {
  const ElfFile& elf = *binary.elf();
  const SymbolTable exported(elf, SHT_DYNSYM);
  if (exported.find("PyInit__greenlet") && processor_of(elf) != nullptr) return make_greenlet_image();
  // A program that has the interpreter linked in need not export it.
  const ElfFile::SectionHeader* const section = elf.find_section(kRuntimeSection);
  if (!exported.find(kOldLoopSymbol) && section == nullptr) return nullptr;

  const u64 runtime =
      section != nullptr ? section->address : binary.find_symbol("_PyRuntime").value_or(ElfSymbol{}).address;
  const std::optional<ElfSymbol> loop = binary.find_symbol(kLoopSymbol);
  const Result<cpython_plan> plan = plan_for(binary, elf.bytes_at(runtime));
  if (!plan) return unreadable_build(binary, loop, plan.error().message);
  if (!loop && plan->minor < 11) return unreadable_build(binary, loop, "a build before 3.11 without symbols");
  return std::make_unique<PythonImage>(
      Interpreter{loop, runtime, *plan, {"Python", note_without_plan(plan->minor), true}});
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

std::string_view heap_frames_in(std::string_view name) {
  constexpr std::string_view kLaunchers[] = {"python", "pyenv", "uv", "uvx", "pixi"};
  const bool is_likely = name.starts_with("python3") || name.starts_with("libpython3") ||
                         std::ranges::count(kLaunchers, name) != 0;
  return is_likely ? "Python" : "";
}

}  // namespace

const RuntimeType& runtime_type() {
  static constexpr RuntimeType kType{
      .recognise = recognise, .parse_jit_name = parse_trampoline_name, .heap_frames_in = heap_frames_in};
  return kType;
}

}  // namespace rootward::cpython
