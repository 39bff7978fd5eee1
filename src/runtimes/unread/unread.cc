// The runtimes that have no reader. One that gets a reader moves to a folder of its own.
#include <elf.h>
#include <fmt/core.h>

#include "base/text.h"
#include "binary/symbol_table.h"
#include "runtimes/unread_image.h"

namespace rootward::unread {
namespace {

// LuaJIT's interpreter is one stretch of assembly, with one entry in the unwind tables and no
// exported symbol. lua_call ends by going there: with a jump, or a call and a short epilogue.
std::optional<u64> luajit_interpreter(const Binary& binary) {
  constexpr u64 kLongestCaller = 1024;
  const std::optional<ElfSymbol> caller = binary.find_symbol("lua_call");
  if (!caller) return std::nullopt;
  const ElfFile& elf = *binary.elf();
  const Bytes code = elf.bytes_at(caller->address);
  for (u64 end = std::min<u64>({code.size(), caller->size, kLongestCaller}); end >= 5; --end) {
    const auto word = load<i32>(code.data() + end - 4);
    u64 target = 0;
    if (elf.arch() == Arch::x86_64 && (code[end - 5] & 0xfe) == 0xe8)  // call or jmp
      target = caller->address + end + word;
    if (elf.arch() == Arch::aarch64 && end % 4 == 0 && (word >> 26 & 0x1f) == 5)  // bl or b
      target = caller->address + end - 4 + (static_cast<i32>(static_cast<u32>(word) << 6) >> 4);
    if (target != 0 && target - caller->address >= caller->size && !elf.bytes_at(target).empty())
      return target;
  }
  return std::nullopt;
}

struct Language {
  std::string_view name;
  std::string_view exported;  // Symbols that only this runtime defines. Any one will do.

  // The functions that run the language's own. If a stripped file names none of `loops`, then
  // `entries`, through which C calls them, stand in.
  std::string_view loops;
  std::string_view entries{};
  std::optional<u64> (*find_loop)(const Binary& binary) = nullptr;

  bool has_compiler = false;
  bool has_own_files = false;
  bool has_interpreter = true;
  bool is_embedded = false;  // Programs link it in without exporting it.
  std::string_view remedy{};
};

// LuaJIT has Lua's symbols too, so it comes first.
constexpr Language kLanguages[] = {
    {.name = "Ruby",
     .exported = "ruby_run_node",
     .loops = "rb_vm_exec vm_exec vm_exec_core",
     .has_compiler = true},
    {.name = "PHP", .exported = "zend_execute", .loops = "execute_ex zend_execute", .has_compiler = true},
    {.name = "Perl", .exported = "Perl_runops_standard", .loops = "Perl_runops_standard Perl_runops_debug"},
    {.name = "LuaJIT",
     .exported = "luaJIT_setmode",
     .entries = "lua_call lua_pcall lua_cpcall lua_resume",
     .find_loop = luajit_interpreter,
     .has_compiler = true,
     .is_embedded = true},
    {.name = "Lua",
     .exported = "lua_newstate",
     .loops = "luaV_execute",
     .entries = "lua_callk lua_pcallk lua_call lua_pcall lua_resume",
     .is_embedded = true},
    {.name = "Erlang",
     .exported = "enif_alloc",
     .loops = "process_main erts_dirty_process_main",
     .has_compiler = true,
     .remedy = " Start it with +JPperf true, and it names its compiled code."},
    {.name = ".NET",
     .exported = "coreclr_execute_assembly DotNetRuntimeInfo",
     .has_compiler = true,
     .has_own_files = true,
     .has_interpreter = false,
     .remedy = " Start it with DOTNET_PerfMapEnabled=1 DOTNET_ReadyToRun=0, and it names its code."},
};

std::vector<ElfSymbol> functions_named(const Binary& binary, std::string_view names) {
  std::vector<ElfSymbol> found;
  for (const std::string_view name : split(names, ' '))
    if (const auto function = name.empty() ? std::nullopt : binary.find_symbol(name))
      found.push_back(*function);
  return found;
}

std::unique_ptr<RuntimeImage> image_of(const Language& language, const Binary& binary) {
  InterpreterCode code{functions_named(binary, language.loops), language.has_compiler,
                       language.has_own_files};
  if (const auto loop = language.find_loop != nullptr ? language.find_loop(binary) : std::nullopt)
    code.functions.push_back({.address = *loop});
  if (code.functions.empty()) code.functions = functions_named(binary, language.entries);
  // With no name to go by, any function of the file may be the interpreter.
  if (code.functions.empty() && language.has_interpreter) code.functions.push_back({.size = ~u64{0}});
  return make_unread_image(
      {std::string(language.name),
       fmt::format(
           "Rootward cannot read the frames of {0}, so its stacks show native code, but no {0} functions.{1}",
           language.name, language.remedy)},
      std::move(code));
}

std::unique_ptr<RuntimeImage> recognise(const Binary& binary) {
  // The full symbol table has no index, and searching a huge one would hold up the first samples.
  constexpr u64 kMostSearchedSymbols = 200'000;
  const SymbolTable exported(*binary.elf(), SHT_DYNSYM);
  const SymbolTable all(*binary.elf(), SHT_SYMTAB);
  for (const Language& language : kLanguages)
    for (const std::string_view name : split(language.exported, ' '))
      if (exported.find(name) ||
          (language.is_embedded && all.size() <= kMostSearchedSymbols && all.find(name)))
        return image_of(language, binary);
  return nullptr;
}

}  // namespace

const RuntimeType& runtime_type() {
  static constexpr RuntimeType kType{recognise};
  return kType;
}

}  // namespace rootward::unread
