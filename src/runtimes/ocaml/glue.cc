#include "runtimes/ocaml/glue.h"

#include <elf.h>

#include <algorithm>

#include "runtimes/ocaml/processor.h"

namespace rootward::ocaml {
namespace {

// A program's thread-local variables lie right below the thread pointer on x86-64, and behind two words
// above it on aarch64. Where a library's are, only the dynamic loader knows.
i64 tls_offset_of(const ElfFile& elf, const std::optional<ElfSymbol>& variable) {
  const auto headers = elf.program_headers();
  const auto tls = std::ranges::find(headers, PT_TLS, &ElfFile::ProgramHeader::type);
  const bool is_program =
      elf.type() == ET_EXEC ||
      std::ranges::find(headers, PT_INTERP, &ElfFile::ProgramHeader::type) != headers.end();
  if (!variable || variable->type != STT_TLS || tls == headers.end() || !is_program) return 0;
  const u64 alignment = std::max<u64>(tls->alignment, 1);
  const auto aligned = [&](u64 size) { return (size + alignment - 1) / alignment * alignment; };
  return static_cast<i64>(elf.arch() == Arch::x86_64 ? variable->address - aligned(tls->memory_size)
                                                     : variable->address + aligned(16));
}

// caml_c_call starts by loading the current fiber and the link from the domain's state.
std::optional<ocaml_plan> read_plan(const ElfFile& elf, const SymbolTable& symbols) {
  const std::optional<ElfSymbol> call = symbols.find("caml_c_call");
  const Processor& processor = processor_of(elf.arch());
  Bytes code = call ? elf.bytes_at(call->address) : Bytes{};
  std::vector<u64> offsets;
  for (int count = 0; count < 32 && offsets.size() < 2; ++count) {
    const Instruction next = processor.decode(code);
    if (next.flow != Flow::none) return std::nullopt;
    if (next.kind == Instruction::load && next.base == processor.state_register)
      offsets.push_back(next.immediate);
    code = code.subspan(next.length);
  }
  if (offsets.size() < 2) return std::nullopt;
  return ocaml_plan{tls_offset_of(elf, symbols.find("caml_state")), offsets[0], offsets[1]};
}

}  // namespace

GlueCode::GlueCode(const ElfFile& elf, const SymbolTable& symbols)
    : elf_(elf), has_fibers_(symbols.find("caml_runstack").has_value()) {
  static constexpr std::pair<std::string_view, Glue> kFunctions[] = {
      {"caml_call_gc", Glue::collects},          {"caml_c_call", Glue::calls_c},
      {"caml_c_call_stack_args", Glue::calls_c}, {"caml_call_realloc_stack", Glue::grows},
      {"caml_start_program", Glue::calls_ocaml}, {"caml_runstack", Glue::runs_fiber},
      {"caml_perform", Glue::switches},          {"caml_reperform", Glue::switches},
      {"caml_resume", Glue::switches},           {"caml_raise_exn", Glue::switches},
      {"caml_reraise_exn", Glue::switches},      {"caml_raise_exception", Glue::switches}};
  for (const auto& [name, kind] : kFunctions)
    if (const std::optional<ElfSymbol> found =
            has_fibers_ || kind == Glue::collects ? symbols.find(name) : std::nullopt)
      functions_.push_back({found->address, std::max<u64>(found->size, 1), kind});
  if (has_fibers_) plan_ = read_plan(elf, symbols);
}

Glue GlueCode::at(u64 address) const {
  for (const Function& function : functions_)
    if (address - function.address < function.size) return function.kind;
  return Glue::none;
}

}  // namespace rootward::ocaml
