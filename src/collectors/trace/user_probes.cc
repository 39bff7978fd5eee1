#include "collectors/trace/user_probes.h"

#include <elf.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <set>

#include "base/byte_reader.h"
#include "base/text.h"
#include "binary/binary.h"
#include "binary/demangle.h"
#include "binary/symbol_table.h"
#include "calls/probe_plan.h"
#include "capture/processor.h"
#include "collectors/trace/matching.h"
#include "process/live_process.h"
#include "runtimes/list.h"

namespace rootward::trace {
namespace {

constexpr u32 kUsdtNote = 3;
constexpr std::size_t kUntypedArguments = 3;

// "libc" and "c" both stand for libc.so.6, and for libc-2.31.so.
bool is_short_name_of(const std::string& name, std::string_view path) {
  const std::string file(base_name(path));
  for (const std::string& stem : {name, "lib" + name})
    if (file == stem || matches(stem + ".so*", file) || matches(stem + "-[0-9]*.so", file) ||
        (stem.find(".so") != stem.npos && file.starts_with(stem + ".")))
      return true;
  return false;
}

std::vector<MappingEvent> mapped_files(const Target& target) {
  std::vector<MappingEvent> mappings;
  for (const std::vector<i32>* ids : {&target.pids, &target.tids})
    for (const i32 id : *ids)
      for (MappingEvent& mapping : describe_running_process(id).mappings)
        mappings.push_back(std::move(mapping));
  return mappings;
}

std::optional<ProbedFile> open_probed_mapping(MappingEvent mapping) {
  mapping.opened = open_mapped_file_to_probe(mapping);
  if (!mapping.opened) return std::nullopt;
  std::shared_ptr<Binary> binary = BinaryStore({.live = true}).get(mapping);
  if (binary->elf() == nullptr || binary->elf()->arch() != kHostArch) return std::nullopt;
  binary->download_debug_files();
  return ProbedFile{fmt::format("/proc/self/fd/{}", mapping.opened->get()), std::move(binary),
                    mapping.opened};
}

std::vector<std::string> candidate_files(const std::string& name, const Target& target) {
  std::vector<std::string> paths;
  if (!target.launch.command.empty() && target.launch.command.front().find('/') != std::string::npos)
    paths.push_back(target.launch.command.front());
  paths.push_back("./" + name);
  const auto folders = [](const char* variable) {
    const char* list = std::getenv(variable);
    return split(list != nullptr ? list : "", ':');
  };
  for (const std::string_view folder : folders("PATH")) paths.push_back(fmt::format("{}/{}", folder, name));
  for (const std::string_view folder : folders("LD_LIBRARY_PATH"))
    for (const char* prefix : {"", "lib"})
      for (const char* suffix : {"", ".so"})
        paths.push_back(fmt::format("{}/{}{}{}", folder, prefix, name, suffix));
  // The loader's cache ends in a table of strings, with the path of each library among them.
  if (const Result<std::string> cache = read_file("/etc/ld.so.cache"))
    for (const std::string_view text : split(*cache, '\0'))
      if (text.starts_with('/')) paths.emplace_back(text);
  // Without a cache, the libraries that we use ourselves are the likeliest.
  for (const MapsLine& line : read_process_maps(::getpid())) paths.push_back(line.mapping.file.path);
  return paths;
}

Result<ProbedFile> open_probed_binary(const std::string& path) {
  RW_ASSIGN(std::shared_ptr<Binary> binary, open_binary(path));
  if (binary->elf() == nullptr || binary->elf()->arch() != kHostArch)
    return Error{path + " is not a program or library for this processor",
                 "Name the ELF file that holds the code; for a script, that is its interpreter."};
  return ProbedFile{path, std::move(binary)};
}

// A fragment of a function is entered by a jump, or again by the function itself.
bool is_fragment(std::string_view symbol) {
  return symbol.ends_with(".cold") || symbol.find(".cold.") != symbol.npos ||
         symbol.find(".part.") != symbol.npos;
}

struct NamedFunction {
  ElfSymbol symbol;
  std::string name;
};

// A copied signature, "ns::f(int)", stands for all overloads.
std::vector<NamedFunction> matching_functions(const Binary& binary, const std::string& function) {
  const std::size_t open = function.rfind('(');
  const std::string plain = function.ends_with(')') ? function.substr(0, open) : function;
  std::map<u64, NamedFunction> found;
  for (const ElfSymbol& symbol : binary.functions()) {
    std::string name = symbol.name == function ? function : demangle(symbol.name);
    if (is_fragment(symbol.name) && symbol.name != function) continue;
    if (!matches(function, name) && name != plain) continue;
    const auto known = found.find(symbol.address);
    if (known == found.end() || is_better_alias(symbol, known->second.symbol))
      found[symbol.address] = {symbol, std::move(name)};
  }
  std::vector<NamedFunction> functions;
  functions.reserve(found.size());
  for (auto& [address, named] : found) functions.push_back(std::move(named));
  return functions;
}

Error unknown_function(const Binary& binary, const std::string& shown, const std::string& function) {
  std::vector<std::string> names;
  for (const ElfSymbol& symbol : binary.functions()) names.push_back(demangle(symbol.name));
  return unknown_name(
      fmt::format("{} has no function '{}'", shown, function), function, names,
      fmt::format("It may be inlined, stripped, or in a library. \"rootward list 'uprobe:{}:*'\" "
                  "shows the others.",
                  shown));
}

// "-4@%edi": the size, negative if it is signed, and the operand.
std::optional<Parameter> marker_parameter(std::string_view text, const Binary& binary, u64 address) {
  const std::size_t at = text.find('@');
  const bool is_signed = text.starts_with('-');
  const u64 size =
      at == text.npos ? 0 : parse_unsigned(text.substr(0, at).substr(is_signed ? 1 : 0)).value_or(0);
  if (!std::has_single_bit(size) || size > sizeof(u64)) return std::nullopt;
  const auto operand = host::parse_operand(text.substr(at + 1), size, [&](std::string_view name) {
    const auto symbol = binary.find_symbol(name);
    return symbol ? std::optional(static_cast<i64>(symbol->address - address)) : std::nullopt;
  });
  if (!operand) return std::nullopt;
  return Parameter{"", is_signed ? Shape::integer : Shape::natural, static_cast<u8>(size), nullptr, *operand};
}

// Spaces part the arguments, and also the parts of an aarch64 operand: "8@[sp, 16] -4@x0".
std::vector<std::string_view> marker_arguments(std::string_view text) {
  std::vector<std::string_view> arguments;
  for (const std::string_view word : split(text, ' ')) {
    if (arguments.empty() || arguments.back().find('[') == word.npos || arguments.back().ends_with(']'))
      arguments.push_back(word);
    else
      arguments.back() = {arguments.back().begin(), word.end()};
  }
  return arguments;
}

// Named "PROVIDER:NAME". Nothing if the note is damaged.
std::optional<TracedEvent> parse_marker(Bytes note, const Binary& binary) {
  const ElfFile& elf = *binary.elf();
  ByteReader in(note);
  const u64 linked = in.read<u64>();
  const u64 linked_base = in.read<u64>();
  const u64 semaphore = in.read<u64>();
  // Tools that move a file's code after it is linked leave its notes alone.
  const ElfFile::SectionHeader* base = elf.find_section(".stapsdt.base");
  const u64 shift = base != nullptr ? base->address - linked_base : 0;
  TracedEvent event{.name = std::string(in.c_string()), .origin = Origin::uprobe};
  event.name.append(":").append(in.c_string());
  const std::vector<std::string_view> arguments = marker_arguments(in.c_string());
  for (std::size_t i = 0; i < std::min<std::size_t>(arguments.size(), RW_MOST_ARGUMENTS); ++i)
    if (auto parameter = marker_parameter(arguments[i], binary, linked + shift))
      event.parameters.emplace_back(std::move(*parameter)).name = fmt::format("arg{}", i);
  const auto offset = elf.offset_of_address(linked + shift);
  if (!in.ok() || !offset) return std::nullopt;
  event.offset = *offset;
  event.semaphore_offset = semaphore != 0 ? elf.offset_of_address(semaphore + shift).value_or(0) : 0;
  return event;
}

}  // namespace

Result<ProbedFile> find_binary(const std::string& name, const Target& target) {
  if (name.find('/') != std::string::npos) return open_probed_binary(name);
  std::vector<std::string> others;
  const auto is_named = [&](std::string_view path) {
    const std::string_view file = base_name(path);
    if (file.find(".so.") != file.npos) others.emplace_back(file.substr(0, file.find(".so.")));
    return is_short_name_of(name, path);
  };
  for (const MappingEvent& mapping : mapped_files(target))
    if (auto found = is_named(mapping.file.path) ? open_probed_mapping(mapping) : std::nullopt) return *found;
  for (const std::string& path : candidate_files(name, target)) {
    if (!is_named(path)) continue;
    if (Result<ProbedFile> found = open_probed_binary(path)) return found;
  }
  return unknown_name("there is no program or library '" + name + "'", name, others,
                      "Give the path of an ELF file; ldd shows those of a program's libraries.");
}

Result<TracedEvents> find_uprobes(const std::string& binary, const ProbedFile& found,
                                  const std::string& function, bool at_return) {
  const Binary* file = found.binary.get();
  const CallingRules rules = calling_rules_of(*file->elf());
  if (rules.moves_stacks && at_return)
    return Error{
        fmt::format("a return probe would crash {}, because {} moves its stacks", binary, rules.language),
        "Use uprobe for the entry, or 'rootward calls' for durations."};
  const std::vector<NamedFunction> functions = matching_functions(*file, function);
  if (functions.empty()) return unknown_function(*file, binary, function);
  const std::vector<std::string_view> registers = split(rules.argument_registers, ' ');
  TracedEvents events;
  for (const auto& [symbol, name] : functions) {
    const auto offset = file->elf()->offset_of_address(symbol.address);
    // The kernel would say nothing of an instruction that it refuses as a file is mapped.
    if (!calls::can_probe(*file->elf(), symbol.address)) continue;
    // What lies on the stack at a program's entry is no return address.
    if (!offset || symbol.type == STT_GNU_IFUNC || (at_return && symbol.address == file->elf()->entry()))
      continue;
    TracedEvent event{.name = fmt::format("u{}probe:{}:{}", at_return ? "ret" : "", binary, name),
                      .origin = Origin::uprobe,
                      .place = found.path,
                      .offset = *offset,
                      .file = found.opened};
    for (std::size_t i = 0; i < host::kRegisterArguments; ++i)
      event.parameters.push_back({.name = fmt::format("arg{}", i),
                                  .operand = i < registers.size()
                                                 ? *host::parse_operand(registers[i], sizeof(u64), {})
                                                 : host::argument(host::Convention::c, i),
                                  .is_shown = i < kUntypedArguments});
    if (at_return) event.result = Parameter{"retval"};
    events.push_back(std::move(event));
  }
  if (!events.empty()) return events;
  if (functions.front().symbol.type != STT_GNU_IFUNC)
    return Error{
        fmt::format("{} of {} cannot bear this probe", function, binary),
        "The kernel cannot step over its first instruction, or it never returns. Choose another function."};
  return Error{
      fmt::format("{} of {} only chooses an implementation, once", function, binary),
      fmt::format("Probe those, which may need debug symbols: 'uprobe:{}:__{}_*'.", binary, function)};
}

Result<TracedEvents> find_markers(const std::string& binary, const ProbedFile& found,
                                  const std::string& marker) {
  const Binary* file = found.binary.get();
  TracedEvents events;
  std::vector<std::string> others;
  for (const ElfFile::Note& note : file->elf()->notes()) {
    auto event =
        note.owner == "stapsdt" && note.type == kUsdtNote ? parse_marker(note.content, *file) : std::nullopt;
    if (!event) continue;
    others.push_back(event->name);
    if (!matches(marker, event->name)) continue;
    event->name = fmt::format("usdt:{}:{}", binary, event->name);
    event->place = found.path;
    event->file = found.opened;
    events.push_back(std::move(*event));
  }
  if (!events.empty()) return events;
  if (others.empty()) return Error{binary + " has no USDT markers", "Use uprobe:" + binary + ":FUNCTION."};
  return unknown_name(fmt::format("{} has no USDT marker '{}'", binary, marker), marker, others,
                      fmt::format("\"rootward list 'usdt:{}:*'\" shows them all.", binary));
}

}  // namespace rootward::trace
