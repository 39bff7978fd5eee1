#include "symbols/split_dwarf.h"

#include <dwarf.h>

#include <filesystem>
#include <set>

#include "base/byte_reader.h"
#include "symbols/dwarf_attributes.h"

namespace rootward {
namespace {

struct SplitSection {
  std::string_view name;  // Without ".dwo".
  u32 column;             // Its id in a package's index; 0 if all units share the whole section.
};

constexpr u32 kRangeListColumn = 8;  // Before DWARF 5, that column is for macros.
constexpr SplitSection kSplitSections[] = {{".debug_info", 1},
                                           {".debug_abbrev", 3},
                                           {".debug_str_offsets", 6},
                                           {".debug_rnglists", kRangeListColumn},
                                           {".debug_str", 0}};

Bytes from_offset(Bytes bytes, u64 offset) { return bytes.subspan(std::min<u64>(offset, bytes.size())); }

DwarfSections split_sections_of(const ElfFile& file) {
  u64 size = 0;
  for (const SplitSection& each : kSplitSections)
    size += file.memory_to_read(std::string(each.name) + ".dwo");
  require_spare_memory(size);
  DwarfSections sections;
  for (const SplitSection& each : kSplitSections)
    sections.emplace_back(each.name, file.section(std::string(each.name) + ".dwo").bytes);
  return sections;
}

// A package's .debug_cu_index: a hash table from unit ids to rows, and each row's offsets and sizes.
class PackageIndex {
 public:
  explicit PackageIndex(Bytes bytes) : bytes_(bytes) {}

  // From 1; 0 if there is none.
  u64 row_of(u64 id) const {
    if (kHeaderSize + slots() * 12 > bytes_.size()) return 0;
    const u64 mask = slots() - 1;
    u64 slot = id & mask;
    for (u64 tried = 0; tried < std::min(slots(), kMostProbes); ++tried) {
      const u64 row = number_at<u32>(kHeaderSize + slots() * 8 + slot * 4);
      if (row == 0 || number_at<u64>(kHeaderSize + slot * 8) == id) return row;
      slot = (slot + ((id >> 32 & mask) | 1)) & mask;
    }
    return 0;
  }

  Bytes part_of(Bytes section, u64 row, u32 wanted_column) const {
    const u64 table = kHeaderSize + slots() * 12;
    for (u64 column = 0; column < std::min(columns(), kMostColumns); ++column) {
      if (number_at<u32>(table + column * 4) != wanted_column) continue;
      const Bytes rest = from_offset(section, number_at<u32>(table + (row * columns() + column) * 4));
      const u64 size = number_at<u32>(table + ((row + rows()) * columns() + column) * 4);
      return rest.first(std::min<u64>(size, rest.size()));
    }
    return {};
  }

 private:
  static constexpr u64 kHeaderSize = 16;
  static constexpr u64 kMostProbes = 1 << 16;
  static constexpr u64 kMostColumns = 16;

  template <class T>
  T number_at(u64 offset) const {
    return ByteReader(from_offset(bytes_, offset)).read<T>();
  }
  u64 columns() const { return number_at<u32>(4); }
  u64 rows() const { return number_at<u32>(8); }
  u64 slots() const { return number_at<u32>(12); }

  Bytes bytes_;
};

}  // namespace

SplitUnit::SplitUnit(std::shared_ptr<const ElfFile> file, const DwarfSections& sections, u64 base_address)
    : file_(std::move(file)), handle_(sections, file_->machine()), base_address_(base_address) {
  for (const auto& [name, bytes] : sections)
    if ((name == ".debug_ranges" || name == ".debug_rnglists") && !bytes.empty()) ranges_ = bytes;
}

bool SplitUnit::find_root(u64 id) {
  u8 type = 0;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(handle_.get(), unit, &unit, &version_, &type, &root_, nullptr) == 0;) {
    u64 own_id = 0;
    if (type == DW_UT_split_compile &&
        dwarf_cu_info(unit, nullptr, nullptr, nullptr, nullptr, &own_id, nullptr, &offset_size_) == 0 &&
        own_id == id)
      return true;
  }
  return false;
}

std::vector<std::pair<u64, u64>> SplitUnit::range_list(Dwarf_Die die) const {
  std::vector<std::pair<u64, u64>> list;
  Dwarf_Attribute attribute;
  Dwarf_Word offset = 0;
  if (dwarf_formudata(dwarf_attr(&die, DW_AT_ranges, &attribute), &offset) != 0) return list;
  Dwarf_Addr base = base_address_;
  if (version_ < 5) {
    // libdw cannot be given a base for the list at offset 0.
    for (ByteReader reader(from_offset(ranges_, offset));;) {
      const u64 low = reader.read<u64>();
      const u64 high = reader.read<u64>();
      if (low == 0 && high == 0) return list;
      if (low == ~u64{0})
        base = high;
      else
        list.emplace_back(base + low, base + high);
    }
  }
  if (dwarf_whatform(&attribute) == DW_FORM_rnglistx) {
    const u64 table = offset_size_ == 4 ? 12 : 20;
    ByteReader reader(from_offset(ranges_, table + offset * offset_size_));
    offset = table + (offset_size_ == 4 ? reader.read<u32>() : reader.read<u64>());
  }
  Dwarf_Addr low = 0;
  Dwarf_Addr high = 0;
  for (auto next = static_cast<ptrdiff_t>(offset < ranges_.size() ? offset : 0);
       next > 1 && (next = dwarf_ranges(&die, next, &base, &low, &high)) > 0;)
    list.emplace_back(low, high);
  return list;
}

std::string_view SplitDwarf::file_name_of(Dwarf_Die unit) {
  const std::string_view name = own_text_attribute(unit, DW_AT_dwo_name);
  return name.empty() ? own_text_attribute(unit, DW_AT_GNU_dwo_name) : name;
}

std::unique_ptr<SplitUnit> SplitDwarf::join(Dwarf_Die skeleton, u64 id,
                                            const std::shared_ptr<const ElfFile>& file,
                                            DwarfSections sections) {
  const u64 addresses = number_attribute(skeleton, DW_AT_addr_base)
                            .value_or(number_attribute(skeleton, DW_AT_GNU_addr_base).value_or(0));
  sections.emplace_back(".debug_addr", from_offset(file_.section(".debug_addr").bytes, addresses));
  Dwarf_Half version = 0;
  dwarf_cu_info(skeleton.cu, &version, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  if (version < 5) {
    std::erase_if(sections, [](const auto& section) { return section.first == ".debug_rnglists"; });
    const u64 ranges = number_attribute(skeleton, DW_AT_GNU_ranges_base).value_or(0);
    sections.emplace_back(".debug_ranges", from_offset(file_.section(".debug_ranges").bytes, ranges));
  }
  Dwarf_Attribute attribute;
  Dwarf_Addr base = 0;
  dwarf_formaddr(dwarf_attr(&skeleton, DW_AT_low_pc, &attribute), &base);
  auto unit = std::make_unique<SplitUnit>(file, sections, base);
  return unit->find_root(id) ? std::move(unit) : nullptr;
}

std::unique_ptr<SplitUnit> SplitDwarf::in_package(Dwarf_Die skeleton, u64 id,
                                                  const std::shared_ptr<const ElfFile>& package) {
  const PackageIndex index(package->section(".debug_cu_index").bytes);
  const u64 row = index.row_of(id);
  if (row == 0) return nullptr;
  DwarfSections sections = split_sections_of(*package);
  for (std::size_t at = 0; at < sections.size(); ++at)
    if (const u32 column = kSplitSections[at].column; column != 0)
      sections[at].second = index.part_of(sections[at].second, row, column);
  return join(skeleton, id, package, std::move(sections));
}

// Each type unit may have a .debug_info.dwo section of its own, and the unit that we want comes last.
std::unique_ptr<SplitUnit> SplitDwarf::in_object(Dwarf_Die skeleton, u64 id,
                                                 const std::shared_ptr<const ElfFile>& object) {
  DwarfSections sections = split_sections_of(*object);
  if (auto unit = join(skeleton, id, object, sections)) return unit;
  const auto headers = object->section_headers();
  const auto last = std::find_if(headers.rbegin(), headers.rend(),
                                 [](const auto& header) { return header.name == ".debug_info.dwo"; });
  if (last == headers.rend()) return nullptr;
  sections.front().second = object->content(*last);
  return join(skeleton, id, object, std::move(sections));
}

// A package has no build id, so one that was left by another build shows only by lacking the unit.
void SplitDwarf::open_packages() {
  std::set<std::string> paths{binary_.identity().path, file_.path()};
  if (file_.path().ends_with(".debug")) paths.insert(file_.path().substr(0, file_.path().rfind('.')));
  for (std::string path : paths) {
    if (path.ends_with(" (deleted)")) path.resize(path.rfind(' '));
    binary_.open_named_file(path + ".dwp", [this](std::unique_ptr<ElfFile> package) {
      packages_.push_back(std::move(package));
      return false;
    });
  }
}

std::unique_ptr<SplitUnit> SplitDwarf::open(Dwarf_Die skeleton, std::string_view folder) {
  u64 id = 0;
  if (!file_.is_64_bit() ||
      dwarf_cu_info(skeleton.cu, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr) != 0)
    return nullptr;
  if (!std::exchange(has_looked_for_packages_, true)) open_packages();
  for (const std::shared_ptr<const ElfFile>& package : packages_)
    if (auto unit = in_package(skeleton, id, package)) return unit;

  // Where the compiler wrote it, or else beside the binary, with or without its folders.
  const std::filesystem::path name = file_name_of(skeleton);
  std::unique_ptr<SplitUnit> unit;
  for (const std::filesystem::path& path : {folder / name, name, name.filename()}) {
    binary_.open_named_file(path, [&](std::unique_ptr<ElfFile> object) {
      unit = in_object(skeleton, id, std::move(object));
      return unit != nullptr;
    });
    if (unit) break;
  }
  return unit;
}

}  // namespace rootward
