// V8 describes part of its layout in constants named v8dbg_*. The other fields lie next to those.
#include "runtimes/v8/layout.h"

#include <elf.h>
#include <fmt/core.h>

#include "base/byte_reader.h"
#include "base/hash_map.h"
#include "binary/symbol_table.h"
#include "isa/x86_64/decoder.h"

namespace rootward::v8 {
namespace {

constexpr u32 kOldestMajor = 10;

Bytes content_of(const Binary& binary, const std::optional<ElfSymbol>& symbol) {
  const Bytes bytes = symbol ? binary.elf()->bytes_at(symbol->address) : Bytes{};
  return symbol && symbol->size <= bytes.size() ? bytes.first(symbol->size) : Bytes{};
}

class Constants {
 public:
  // One pass takes them all, since the process runs meanwhile and may be brief.
  explicit Constants(const Binary& binary) : binary_(binary) {
    const SymbolTable exported(*binary.elf(), SHT_DYNSYM);
    for (std::size_t index = 0; index < exported.size(); ++index) {
      if (exported.traits(index).type != STT_OBJECT) continue;
      const ElfSymbol symbol = exported[index];
      if (symbol.name.starts_with("v8dbg_") || symbol.name.starts_with("_ZN2v88internal7Version"))
        symbols_[symbol.name] = symbol;
    }
  }

  // A zero is not stored in the file.
  std::optional<u32> find(std::string_view name) const {
    const ElfSymbol* symbol = symbols_.find(name);
    return symbol != nullptr ? std::optional(ByteReader(content_of(binary_, *symbol)).read<u32>())
                             : std::nullopt;
  }

  // A field's name ends in its type, which releases spell differently.
  u32 need(std::string_view name, std::initializer_list<std::string_view> endings = {""}) {
    for (const std::string_view ending : endings)
      if (const auto value = find(fmt::format("v8dbg_{}{}", name, ending))) return *value;
    lacks_one_ = true;
    return 0;
  }

  bool lacks_one() const { return lacks_one_; }

 private:
  const Binary& binary_;
  HashMap<std::string_view, ElfSymbol> symbols_;
  bool lacks_one_ = false;
};

// The displacements of `inc dword [register + d]` and `add dword [register + d], 1`.
std::vector<u32> x86_64_increments(Bytes code) {
  std::vector<u32> fields;
  while (const u8 length = x86_64::decode(code).length) {
    ByteReader bytes(code.first(length));
    code = code.subspan(length);
    u8 opcode = bytes.read<u8>();
    if (opcode == 0x41) opcode = bytes.read<u8>();
    const u8 operands = bytes.read<u8>();
    if ((operands & 7) == 4) bytes.skip(1);
    const u32 field = bytes.read<u32>();
    const bool adds_one = opcode == 0xff || (opcode == 0x83 && bytes.read<u8>() == 1);
    if (adds_one && (operands & 0xf8) == 0x80 && bytes.ok()) fields.push_back(field);
  }
  return fields;
}

// The same for `ldr w, [x, d]`, `add w, w, 1` and `str w, [x, d]`, with anything between them.
std::vector<u32> aarch64_increments(Bytes code) {
  constexpr u32 kPlace = 0x3fffe0;  // The base register and the displacement.
  std::vector<u32> fields;
  std::array<u32, 32> loaded{};
  std::array<u32, 32> raised{};
  for (ByteReader words(code); words.remaining() >= sizeof(u32);) {
    const u32 word = words.read<u32>();
    if ((word & 0xffc00000) == 0xb9400000) loaded[word & 31] = word & kPlace;
    if ((word & 0xfffffc00) == 0x11000400) raised[word & 31] = loaded[word >> 5 & 31];
    if ((word & 0xffc00000) == 0xb9000000 && raised[word & 31] == (word & kPlace))
      fields.push_back((word >> 10 & 0xfff) * 4);
  }
  return fields;
}

// No constant tells where the heap counts its full collections, but Heap::MarkCompact increments nothing
// else.
std::optional<u32> find_collection_count(const Binary& binary) {
  const Bytes code = content_of(binary, binary.find_symbol("_ZN2v88internal4Heap11MarkCompactEv"));
  const std::vector<u32> fields =
      binary.elf()->arch() == Arch::aarch64 ? aarch64_increments(code) : x86_64_increments(code);
  return fields.size() == 1 ? std::optional(fields[0]) : std::nullopt;
}

void read_code_layout(Constants& constants, Layout& layout) {
  layout.baseline_kind = constants.need("CodeKindBaseline");
  layout.code_header_size = constants.need(
      "class_", {"InstructionStream__instruction_start__uintptr_t", "Code__instruction_start__uintptr_t"});
  const bool is_early = layout.major < 12;
  layout.code_data = is_early ? 16 : constants.need("class_Code__wrapper__Tagged_CodeWrapper_") - 16;
  layout.code_positions = layout.code_data + 8;
  layout.code_flags = layout.major == 11 ? 48 : constants.need("class_Code__flags__uint32_t");
  layout.code_size = layout.major == 11 ? 56 : constants.need("class_Code__instruction_size__int");
  layout.deopt_literals = is_early ? 2 : constants.need("DeoptimizationDataLiteralArrayIndex");
  layout.deopt_inlinings = is_early ? 7 : constants.need("DeoptimizationDataInliningPositionsIndex");
  layout.deopt_shared = layout.deopt_inlinings - 1;
}

// A build may lack WebAssembly.
void read_wasm_layout(const Constants& constants, Layout& layout) {
  for (const char* name : {"v8dbg_frametype_WasmFrame", "v8dbg_frametype_WasmSegmentStartFrame"})
    if (const auto type = constants.find(name)) layout.wasm_markers.push_back(u64{*type} << 1);
  for (const char* name : {"v8dbg_frametype_WasmToJsFrame", "v8dbg_frametype_WasmExitFrame"})
    if (const auto type = constants.find(name)) layout.wrapper_markers.push_back(u64{*type} << 1);
  layout.types.wasm_instance =
      constants.find("v8dbg_type_WasmInstanceObject__WASM_INSTANCE_OBJECT_TYPE").value_or(kNoSuchType);
  layout.types.wasm_module =
      constants.find("v8dbg_type_WasmModuleObject__WASM_MODULE_OBJECT_TYPE").value_or(kNoSuchType);
}

void read_tables(const Binary& binary, Layout& layout) {
  layout.collection_count = find_collection_count(binary);
  const Bytes sizes =
      content_of(binary, binary.find_symbol("_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"));
  layout.bytecode_sizes.assign(sizes.begin(), sizes.end());
  ByteReader counts(content_of(
      binary, binary.find_symbol(
                  "_ZZN2v88internal29TranslationOpcodeOperandCountENS0_17TranslationOpcodeEE6counts")));
  while (!counts.at_end()) layout.operand_counts.push_back(static_cast<u8>(counts.read<u32>()));
}

constexpr std::string_view kMajorSymbol = "_ZN2v88internal7Version6major_E";

}  // namespace

std::string version_of(const Binary& binary) {
  const Constants constants(binary);
  const auto major = constants.find(kMajorSymbol);
  const auto minor = constants.find("_ZN2v88internal7Version6minor_E");
  return major && minor ? fmt::format("{}.{}", *major, *minor) : "of an unknown version";
}

std::optional<Layout> read_layout(const Binary& binary) {
  Constants constants(binary);
  Layout layout;
  layout.major = constants.find(kMajorSymbol).value_or(0);
  // With compressed pointers, as in Electron, every field has another size.
  if (layout.major < kOldestMajor || constants.need("TaggedSize") != sizeof(u64)) return std::nullopt;
  layout.types = {.map = constants.need("type_Map__MAP_TYPE"),
                  .bytecode = constants.need("type_BytecodeArray__BYTECODE_ARRAY_TYPE"),
                  .code = constants.need("type_Code__CODE_TYPE"),
                  .interpreter_data = constants.need("type_InterpreterData__INTERPRETER_DATA_TYPE"),
                  .scope_info = constants.need("type_ScopeInfo__SCOPE_INFO_TYPE"),
                  .script = constants.need("type_Script__SCRIPT_TYPE"),
                  .shared = constants.need("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"),
                  .regular_expression = constants.need("type_JSRegExp__JS_REG_EXP_TYPE")};
  layout.closure_shared = constants.need("class_JSFunction__shared__SharedFunctionInfo");
  layout.shared_script = constants.need("class_SharedFunctionInfo__script",
                                        {"__Tagged_HeapObject_", "_or_debug_info__HeapObject"});
  layout.shared_name = layout.shared_script - 16;
  layout.script_source_url = layout.major == 10 ? 104 : 112;
  layout.scope_variables = constants.need("scopeinfo_idx_first_vars") + 1;
  layout.bytecode_positions = layout.major < 12 ? 32 : 24;
  layout.bytecode_start = constants.need("class_BytecodeArray__data__uintptr_t");
  read_code_layout(constants, layout);
  if (constants.lacks_one()) return std::nullopt;
  read_wasm_layout(constants, layout);
  read_tables(binary, layout);
  return layout;
}

}  // namespace rootward::v8
