#include "runtimes/hotspot/vm_tables.h"

namespace rootward::hotspot {

VmTables::VmTables(const MappedBinary& libjvm, Target target) : libjvm_(libjvm), target_(target) {
  const u64 type_name = exported("gHotSpotVMTypeEntryTypeNameOffset");
  const u64 size = exported("gHotSpotVMTypeEntrySizeOffset");
  for (const std::string& row : rows("Type", type_name))
    entries_[text(row, type_name)] = {field<u64>(row, size)};

  const u64 owner = exported("gHotSpotVMStructEntryTypeNameOffset");
  const u64 name = exported("gHotSpotVMStructEntryFieldNameOffset");
  const u64 type = exported("gHotSpotVMStructEntryTypeStringOffset");
  const u64 is_static = exported("gHotSpotVMStructEntryIsStaticOffset");
  const u64 offset = exported("gHotSpotVMStructEntryOffsetOffset");
  const u64 address = exported("gHotSpotVMStructEntryAddressOffset");
  for (const std::string& row : rows("Struct", owner)) {
    const std::string spelled = text(row, type);
    const u64 width = spelled.ends_with('*') ? sizeof(u64) : find({spelled.c_str()}).value_or(Entry{}).value;
    entries_[text(row, owner) + "::" + text(row, name)] = {
        field<u64>(row, field<u32>(row, is_static) != 0 ? address : offset), width};
  }

  const u64 constant = exported("gHotSpotVMIntConstantEntryNameOffset");
  const u64 value = exported("gHotSpotVMIntConstantEntryValueOffset");
  for (const std::string& row : rows("IntConstant", constant))
    entries_[text(row, constant)] = {field<u32>(row, value)};
}

std::optional<VmTables::Entry> VmTables::find(Names names) const {
  for (const char* name : names)
    if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
  return std::nullopt;
}

VmTables::Entry VmTables::require(Names names) {
  const std::optional<Entry> entry = find(names);
  if (!entry) missing_ = *names.begin();
  return entry.value_or(Entry{});
}

VmTables::Entry VmTables::sized(Names names) {
  const Entry entry = require(names);
  if (entry.width != 2 && entry.width != 4 && entry.width != 8) missing_ = *names.begin();
  return entry;
}

u64 VmTables::address_of(std::string_view symbol) const {
  const std::optional<ElfSymbol> found = libjvm_.binary->find_symbol(symbol);
  return found ? found->address + libjvm_.bias : 0;
}

// The names are constants, so the file has them.
std::string VmTables::text(std::string_view row, u64 offset) const {
  const u64 pointer = field<u64>(row, offset);
  if (pointer == 0) return {};
  const std::string_view rest =
      as_text(libjvm_.binary->elf()->bytes_at(pointer - libjvm_.bias)).substr(0, 128);
  return std::string(rest.substr(0, rest.find('\0')));
}

std::vector<std::string> VmTables::rows(const std::string& kind, u64 name_offset) const {
  constexpr u64 kMostRows = 2048;
  const std::string prefix = "gHotSpotVM" + kind;
  const u64 stride = exported(prefix + "EntryArrayStride");
  if (stride == 0 || stride > 256) return {};
  const std::string table = target_.up_to(exported(prefix + "s"), stride * kMostRows);
  std::vector<std::string> found;
  for (u64 at = 0; at + stride <= table.size() && field<u64>(table, at + name_offset) != 0; at += stride)
    found.push_back(table.substr(at, stride));
  return found;
}

}  // namespace rootward::hotspot
