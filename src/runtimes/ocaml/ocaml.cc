// OCaml as a runtime: found by the functions that every program of it exports.
#include <elf.h>
#include <fmt/core.h>

#include "runtimes/ocaml/stopped_copy.h"
#include "runtimes/ocaml/walker.h"
#include "runtimes/unread_image.h"

namespace rootward::ocaml {
namespace {

class OcamlImage final : public RuntimeImage {
 public:
  OcamlImage(const ElfFile& elf, const SymbolTable& symbols) : glue_(elf, symbols) {}

  std::optional<rw_plan> plan(u64 /*bias*/) override {
    return glue_.plan() ? std::optional(make_plan(rw_ocaml_tag, *glue_.plan())) : std::nullopt;
  }

  u64 stack_end(StoppedThread& thread, const rw_plan& plan, u64 sp) const override {
    return stack_end_in(thread, plan, sp);
  }

  void collect(StoppedThread& thread, const rw_plan& plan, u64 sp) const override {
    collect_from(thread, plan, sp);
  }

  std::unique_ptr<Runtime> attach(const MappedBinary& mapped, Host& host) override {
    const std::string_view name = base_name(mapped.binary->identity().path);
    if (glue_.has_fibers() && !glue_.plan())
      host.note(
          fmt::format("{} has a version of OCaml that Rootward does not know, so its stacks are cut "
                      "where they go from one fiber to another, or to C.",
                      name));
    if (glue_.plan() && !mapped.has_plan)
      host.note(
          fmt::format("{} is an OCaml 5 program, whose stacks are on the heap, so they are cut where they go "
                      "from one fiber to another, or to C. Record as root, or with --call-graph ptrace.",
                      name));
    return make_walker(glue_, mapped.bias, host);
  }

 private:
  const GlueCode glue_;
};

std::unique_ptr<RuntimeImage> recognise(const Binary& binary) {
  const ElfFile& elf = *binary.elf();
  if (elf.arch() == Arch::other) return nullptr;
  // Only a statically linked program exports nothing.
  const SymbolTable symbols(elf, elf.find_section(".dynsym") != nullptr ? SHT_DYNSYM : SHT_SYMTAB);
  const auto defined = [&](std::string_view name) {
    const std::optional<ElfSymbol> symbol = symbols.find(name);
    return symbol && symbol->section != SHN_UNDEF ? symbol : std::nullopt;
  };
  if (defined("caml_start_program")) return std::make_unique<OcamlImage>(elf, symbols);
  for (const std::string_view name : {"caml_bytecode_interpreter", "caml_interprete"})
    if (const std::optional<ElfSymbol> interpreter = defined(name))
      return make_unread_image({"OCaml bytecode",
                                "Rootward cannot read the frames of OCaml's bytecode, so its stacks show the "
                                "interpreter, but no OCaml functions. Build the program with ocamlopt."},
                               {{*interpreter}});
  return nullptr;
}

}  // namespace

const RuntimeType& runtime_type() {
  static constexpr RuntimeType kType{recognise};
  return kType;
}

}  // namespace rootward::ocaml
