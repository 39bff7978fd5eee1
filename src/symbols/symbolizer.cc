#include "symbols/symbolizer.h"

#include <fmt/core.h>

#include "binary/demangle.h"

namespace rootward {

struct Symbolizer::State {
  SymbolOptions options;
  std::vector<std::string> notes;
};

Symbolizer::Symbolizer(SymbolOptions options) : state_(new State{std::move(options)}) {}
Symbolizer::~Symbolizer() = default;

FrameDescription Symbolizer::describe(const Binary& binary, const CodeAddress& code) {
  const FileIdentity& file = binary.identity();
  FrameDescription frame{.module_path = file.path, .build_id = file.build_id, .address = code.address};
  const auto symbol = binary.function_at(code.address - (code.is_return ? 1 : 0));
  const u64 start = symbol ? symbol->address : code.function_start != 0 ? code.function_start : code.address;
  frame.offset = code.address - start;
  frame.lines.push_back(
      {symbol ? demangle(symbol->name) : fmt::format("{}+{:#x}", base_name(file.path), start)});
  return frame;
}

void Symbolizer::add_kernel_mapping(const MappingEvent& /*mapping*/) {}

FrameDescription Symbolizer::describe_kernel(u64 address, bool /*is_return*/) {
  return {.lines = {{"[kernel]"}},
          .kind = FrameKind::kernel,
          .module_path = "[kernel.kallsyms]",
          .address = address};
}

std::vector<std::string> Symbolizer::take_notes() { return std::exchange(state_->notes, {}); }

}  // namespace rootward
