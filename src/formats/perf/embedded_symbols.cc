#include "formats/perf/embedded_symbols.h"

#include <protozero/pbf_reader.hpp>

#include "base/byte_reader.h"
#include "binary/demangle.h"
#include "formats/stored_kinds.h"
#include "os/file.h"
#include "os/line_reader.h"

namespace rootward::perf {
namespace {

enum SimpleperfFileType : u32 { simpleperf_kernel, simpleperf_module, simpleperf_elf, simpleperf_dex };

// Older versions lack the kernel thread, so that 2 may be ELF too. Only an ELF file has an offset for its
// code.
enum HiperfFileType : u32 { hiperf_kernel, hiperf_module, hiperf_kernel_thread };

constexpr u64 kNoOffset = ~u64{0};

// Names and joined frames are both numbered in 32 bits.
constexpr u64 kNamedBytes = u64{kNamedSize} << 32;
constexpr u64 kFirstJoinedAddress = kFirstNamedAddress + kNamedBytes;

// simpleperf copies the ELF images in which ART describes what it compiles as the program runs.
bool is_jit_image(std::string_view path) {
  return path.find("jit_app_cache") != path.npos || path.find("jit_zygote_cache") != path.npos ||
         base_name(path).starts_with("TemporaryFile-");
}

}  // namespace

EmbeddedSymbols::EmbeddedSymbols(const FileInfo& info) : dialect_(info.dialect()), swapped_(info.swapped) {
  read_simpleperf_files(info.feature(kSimpleperfFilesFeature));
  read_simpleperf_files2(info.feature(kSimpleperfFiles2Feature));
  read_hiperf_files(info.feature(kHiperfSymbolsFeature));
}

void EmbeddedSymbols::add_kernel_mapping(const MappingEvent& mapping) {
  if (!mapping.file.path.starts_with(kKernelImage)) kernel_modules_[mapping.start] = mapping;
}

// An unloaded program keeps its name until another takes its place.
void EmbeddedSymbols::add_ksymbol_record(Bytes record) {
  ByteReader in(record, swapped_);
  in.skip(kRecordHeaderSize);
  const u64 address = in.read<u64>();
  const u32 size = in.read<u32>();
  in.skip(sizeof(u16));  // What kind of code it is.
  const u16 flags = in.read<u16>();
  if (!in.ok() || (flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0 || address + size < address) return;
  loaded_.symbols.erase(loaded_.symbols.lower_bound(address), loaded_.symbols.lower_bound(address + size));
  Symbol& symbol = loaded_.symbols[address] = {size, std::string(padded_text(in.rest()))};
  if (const unsigned kind = flags >> kKsymbolKindShift;
      dialect_ == Dialect::rootward && kind < stored_kinds::kByNumber.size())
    symbol.kind = stored_kinds::kByNumber[kind];
}

void EmbeddedSymbols::add_kallsyms_record(Bytes record) {
  ByteReader in(record);
  in.skip(kRecordHeaderSize);
  Table& table = tables_[std::string(kKernelImage)];
  for (std::string_view text = as_text(in.take(in.read<u32>())); !text.empty();) {
    std::string_view line = take_line(text);
    const u64 address = parse_unsigned(take_word(line), 16).value_or(0);
    const std::string_view type = take_word(line);
    if (address != 0 && type.find_first_of("TtWw") == 0)
      table.symbols[address] = {0, std::string(take_word(line))};
  }
}

std::span<const u64> EmbeddedSymbols::join_inlined(std::span<const u64> chain) {
  joined_chain_.clear();
  StackId functions = kEmptyStack;
  for (const u64 word : chain) {
    const u64 offset = word - kFirstNamedAddress;
    const bool is_inlined = offset % kNamedSize == kInlinedOffset;
    if (offset >= kNamedBytes || (!is_inlined && functions == kEmptyStack)) {
      joined_chain_.push_back(word);
      continue;
    }
    functions = joined_frames_.intern(functions, static_cast<u32>(offset / kNamedSize));
    if (!is_inlined)
      joined_chain_.push_back(kFirstJoinedAddress + u64{std::exchange(functions, kEmptyStack)} * kNamedSize +
                              kCalledOffset);
  }
  return joined_chain_;
}

std::optional<FrameDescription> EmbeddedSymbols::describe_joined(StackId functions) const {
  std::optional<FrameDescription> joined;
  u64 size = 0;
  for (; functions != kEmptyStack; functions = joined_frames_.parent(functions)) {
    const u64 address =
        kFirstNamedAddress + u64{joined_frames_.frame(functions)} * kNamedSize + kCalledOffset;
    std::optional<FrameDescription> frame = find(loaded_, {}, address, false);
    if (!frame) continue;
    limits::check_names(size += frame->lines.front().function.size());
    if (joined)
      joined->lines.push_back(std::move(frame->lines.front()));
    else
      joined = std::move(frame);
  }
  return joined;
}

std::optional<FrameDescription> EmbeddedSymbols::describe(const MappingEvent* mapping, u64 address,
                                                          bool is_return) const {
  if (const u64 joined = (address - kFirstJoinedAddress) / kNamedSize;
      dialect_ == Dialect::rootward && joined < joined_frames_.size())
    return describe_joined(static_cast<StackId>(joined));
  const auto in_file = [&](const MappingEvent& mapped) -> std::optional<FrameDescription> {
    const auto table = tables_.find(mapped.file.path);
    if (table == tables_.end()) return std::nullopt;
    return find(table->second, mapped, address, is_return);
  };
  if (auto frame =
          find(loaded_, {.file = {dialect_ == Dialect::rootward ? "" : "[bpf]"}}, address, is_return))
    return frame;
  if (tables_.empty()) return std::nullopt;
  if (mapping != nullptr) return in_file(*mapping);
  if (auto next = kernel_modules_.upper_bound(address); next != kernel_modules_.begin()) {
    const MappingEvent& module = std::prev(next)->second;
    if (address - module.start < module.length)
      if (auto frame = in_file(module)) return frame;
  }
  return in_file({.file = {std::string(kKernelImage)}});
}

std::optional<FrameDescription> EmbeddedSymbols::find(const Table& table, const MappingEvent& mapping,
                                                      u64 address, bool is_return) const {
  const u64 in_mapping = address - mapping.start;
  const u64 in_file = in_mapping + mapping.file_offset;
  const u64 linked = table.bias + (table.base == Table::zero            ? address
                                   : table.base == Table::mapping_start ? in_mapping
                                                                        : in_file);
  // simpleperf has moved its return addresses back into the calls already.
  const u64 wanted = linked - (is_return && dialect_ != Dialect::simpleperf ? 1 : 0);
  const auto next = table.symbols.upper_bound(wanted);
  if (next == table.symbols.begin()) return std::nullopt;
  const auto& [start, symbol] = *std::prev(next);
  if (symbol.size != 0 ? wanted - start >= symbol.size : wanted != start && next == table.symbols.end())
    return std::nullopt;
  const std::string name = symbol.name.substr(0, limits::kLongestSymbol);
  return FrameDescription{.lines = {{dialect_ == Dialect::rootward ? name : demangle(name)}},
                          .kind = &table == &loaded_ ? symbol.kind : table.kind,
                          .module_path = mapping.file.path,
                          .build_id = mapping.file.build_id,
                          .address_bias = table.base == Table::file_start ? table.bias : 0,
                          .address = linked,
                          .offset = static_cast<u32>(linked - start)};
}

// `least_address` is that of the file's first code, and `its_offset` is counted
// in the file for ELF, and in memory for a kernel module.
EmbeddedSymbols::Table& EmbeddedSymbols::add_simpleperf_table(std::string_view path, u32 type,
                                                              u64 least_address, u64 its_offset) {
  Table& table = tables_[std::string(path)];
  if (type >= simpleperf_elf) table.kind = FrameKind::native;
  if (type == simpleperf_dex || is_jit_image(path) || path.ends_with(".oat") || path.ends_with(".odex"))
    table.kind = stored_kinds::kJava;
  if (type == simpleperf_dex) table.base = Table::file_start;
  if (type == simpleperf_module || (type == simpleperf_elf && !is_jit_image(path))) {
    table.base = type == simpleperf_elf && its_offset != kNoOffset ? Table::file_start : Table::mapping_start;
    table.bias = least_address - (its_offset != kNoOffset ? its_offset : 0);
  }
  return table;
}

void EmbeddedSymbols::read_simpleperf_files(Bytes content) {
  for (ByteReader files(content); !files.at_end();) {
    ByteReader in(files.take(files.read<u32>()));
    const std::string_view path = in.c_string();
    const u32 type = in.read<u32>();
    const u64 least_address = in.read<u64>();
    std::map<u64, Symbol> symbols;
    for (u32 count = in.read<u32>(); count > 0 && in.ok(); --count) {
      const u64 address = in.read<u64>();
      symbols[address] = {in.read<u32>(), std::string(in.c_string())};
    }
    if (!in.ok()) continue;
    const u64 its_offset = in.remaining() == 8 ? in.read<u64>() : kNoOffset;
    add_simpleperf_table(path, type, least_address, its_offset).symbols = std::move(symbols);
  }
}

void EmbeddedSymbols::read_simpleperf_files2(Bytes content) {
  for (ByteReader files(content); !files.at_end();) {
    try {
      read_simpleperf_file2(as_text(files.take(files.read<u32>())));
    } catch (const protozero::exception&) {
      return;
    }
  }
}

// A FileFeature message of simpleperf's record_file.proto.
void EmbeddedSymbols::read_simpleperf_file2(std::string_view message) {
  constexpr auto kNumber = protozero::pbf_wire_type::varint;
  constexpr auto kBytes = protozero::pbf_wire_type::length_delimited;
  using protozero::tag_and_type;
  std::string path;
  u32 type = 0;
  u64 least_address = 0;
  u64 its_offset = 0;
  std::map<u64, Symbol> symbols;
  const auto read_symbol = [&](protozero::pbf_reader in) {
    u64 address = 0;
    Symbol symbol;
    while (in.next()) {
      switch (in.tag_and_type()) {
        case tag_and_type(1, kNumber): address = in.get_uint64(); break;
        case tag_and_type(2, kNumber): symbol.size = in.get_uint32(); break;
        case tag_and_type(3, kBytes): symbol.name = in.get_string(); break;
        default: in.skip();
      }
    }
    symbols[address] = std::move(symbol);
  };
  for (protozero::pbf_reader in(message.data(), message.size()); in.next();) {
    switch (in.tag_and_type()) {
      case tag_and_type(1, kBytes): path = in.get_string(); break;
      case tag_and_type(2, kNumber): type = in.get_uint32(); break;
      case tag_and_type(3, kNumber): least_address = in.get_uint64(); break;
      case tag_and_type(4, kBytes): read_symbol(in.get_message()); break;
      case tag_and_type(6, kBytes):
      case tag_and_type(7, kBytes):
        if (auto detail = in.get_message(); detail.next(1, kNumber)) its_offset = detail.get_uint64();
        break;
      default: in.skip();
    }
  }
  add_simpleperf_table(path, type, least_address, its_offset).symbols = std::move(symbols);
}

void EmbeddedSymbols::read_hiperf_files(Bytes content) {
  ByteReader in(content);
  for (u32 files = in.read<u32>(); files > 0 && in.ok(); --files) {
    Table& table = tables_[std::string(counted_text(in))];
    const u32 type = in.read<u32>();
    const u64 least_address = in.read<u64>();
    const u64 its_offset = in.read<u64>();
    counted_text(in);  // Build id.
    if (type == hiperf_module) table.base = Table::mapping_start;
    const bool is_elf = type >= hiperf_kernel_thread && least_address != kNoOffset;
    if (is_elf || type > hiperf_kernel_thread) {
      table.base = Table::file_start;
      table.bias = is_elf ? least_address - its_offset : 0;
      table.kind = is_elf ? FrameKind::native : FrameKind::jit;
    }
    for (u32 count = in.read<u32>(); count > 0 && in.ok(); --count) {
      const u64 address = in.read<u64>();
      table.symbols[address] = {in.read<u32>(), std::string(counted_text(in))};
    }
  }
}

}  // namespace rootward::perf
