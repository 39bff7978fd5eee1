#include "runtimes/v8/wasm_names.h"

#include <fmt/core.h>

#include "base/text.h"

namespace rootward::v8 {
namespace {

enum WasmSection : u8 { custom_section = 0, import_section = 2, export_section = 7 };
enum WasmEntity : u8 { function_entity, table_entity, memory_entity, global_entity, tag_entity };

std::string_view take_wasm_name(ByteReader& reader) { return as_text(reader.take(reader.uleb())); }

void skip_value_type(ByteReader& reader) {
  if (const u8 type = reader.read<u8>(); type == 0x63 || type == 0x64) reader.sleb();  // A typed reference.
}

void skip_limits(ByteReader& reader) {
  const bool has_maximum = (reader.read<u8>() & 1) != 0;
  reader.uleb();
  if (has_maximum) reader.uleb();
}

}  // namespace

void WasmNames::read_imports(ByteReader section) {
  for (u64 left = section.uleb(); left > 0 && section.ok(); --left) {
    take_wasm_name(section);
    take_wasm_name(section);
    const u8 entity = section.read<u8>();
    if (entity == function_entity) ++imports_;
    if (entity == table_entity || entity == global_entity) skip_value_type(section);
    if (entity == global_entity || entity == tag_entity) section.skip(1);
    if (entity == table_entity || entity == memory_entity) skip_limits(section);
    if (entity == function_entity || entity == tag_entity) section.uleb();
  }
}

void WasmNames::read_exports(ByteReader section) {
  for (u64 left = section.uleb(); left > 0 && section.ok(); --left) {
    const std::string_view name = take_wasm_name(section);
    const bool is_function = section.read<u8>() == function_entity;
    if (const u32 index = section.uleb(); is_function && section.ok() && names_.find(index) == nullptr)
      add(index, name);
  }
}

void WasmNames::read_custom(ByteReader section) {
  constexpr u8 kFunctionNames = 1;
  take_wasm_name(section);
  while (!section.at_end()) {
    const u8 part = section.read<u8>();
    ByteReader entries(section.take(section.uleb()));
    for (u64 left = part == kFunctionNames ? entries.uleb() : 0; left > 0 && entries.ok(); --left) {
      const u32 index = entries.uleb();
      add(index, take_wasm_name(entries));
    }
  }
}

void WasmNames::add(u32 function, std::string_view name) {
  constexpr u32 kMostFunctions = 1'000'000;  // V8's own limit.
  constexpr std::size_t kLongestName = 4096;
  if (name.empty() || function >= kMostFunctions) return;
  bytes_ += 2 * sizeof(std::string) + (names_[function] = name.substr(0, kLongestName)).size();
}

std::optional<WasmNames> WasmNames::read(Heap& heap, u64 address, u64 size) {
  constexpr std::string_view kMagic("\0asm\1\0\0\0", 8);
  constexpr u64 kPeek = 16;  // A section's id and size, and the name "name".
  if (size < kMagic.size() || heap.bytes(address, kMagic.size()) != kMagic) return std::nullopt;
  WasmNames names;
  for (u64 offset = kMagic.size(); offset < size;) {
    const std::string start = heap.bytes(address + offset, std::min(kPeek, size - offset));
    ByteReader header(as_bytes(start));
    const u8 id = header.read<u8>();
    const u64 length = header.uleb();
    offset += header.position();
    if (!header.ok() || length > size - offset) return std::nullopt;
    const bool has_names = id == custom_section && take_wasm_name(header) == "name";
    if (has_names || id == import_section || id == export_section) {
      // Parsing is charged as memory, since a large section would use up the work of any one walk.
      if (!heap.budget().keep(std::min(length, kLargestArray) * 4)) return std::nullopt;
      const std::string content = heap.bytes(address + offset, length);
      if (content.size() != length && length <= kLargestArray) return std::nullopt;
      const ByteReader section(as_bytes(content));
      if (has_names) names.read_custom(section);
      if (id == import_section) names.read_imports(section);
      if (id == export_section) names.read_exports(section);
    }
    offset += length;
  }
  return names;
}

std::string WasmNames::name_of(u32 function) const {
  const std::string* name = names_.find(function);
  return name != nullptr ? valid_utf8(*name) : fmt::format("wasm-function[{}]", function);
}

}  // namespace rootward::v8
