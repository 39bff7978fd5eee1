// Split DWARF: a binary keeps only skeletons of its units, and their entries lie in .dwo files or in one
// .dwp package.
#pragma once

#include "binary/binary.h"
#include "symbols/dwarf_handle.h"

namespace rootward {

// libdw reads no packages before version 0.191, and opens .dwo files with our rights. So each unit gets a
// handle of its own, with its part of each section. libdw then knows nothing of the skeleton, and this class
// supplies what the unit inherits from that.
class SplitUnit {
 public:
  SplitUnit(std::shared_ptr<const ElfFile> file, const DwarfSections& sections, u64 base_address);

  // Whether the sections hold the unit with that id, which is then root().
  bool find_root(u64 id);
  const Dwarf_Die& root() const { return root_; }

  // The ranges of an entry that has DW_AT_ranges.
  std::vector<std::pair<u64, u64>> range_list(Dwarf_Die die) const;

  bool changed() const { return file_->changed(); }

 private:
  std::shared_ptr<const ElfFile> file_;
  DwarfHandle handle_;
  Bytes ranges_;  // .debug_ranges or .debug_rnglists.
  u64 base_address_;
  Dwarf_Die root_{};
  Dwarf_Half version_ = 0;
  u8 offset_size_ = 4;
};

// No file is opened until a unit is asked for.
class SplitDwarf {
 public:
  // `file` has the binary's skeletons. Both must outlive this and the units.
  SplitDwarf(const Binary& binary, const ElfFile& file) : binary_(binary), file_(file) {}

  // The name of the .dwo file, if the unit is a skeleton.
  static std::string_view file_name_of(Dwarf_Die unit);

  // Null if no file has the unit. `folder` is where it was compiled.
  std::unique_ptr<SplitUnit> open(Dwarf_Die skeleton, std::string_view folder);

 private:
  std::unique_ptr<SplitUnit> in_package(Dwarf_Die skeleton, u64 id,
                                        const std::shared_ptr<const ElfFile>& package);
  std::unique_ptr<SplitUnit> in_object(Dwarf_Die skeleton, u64 id,
                                       const std::shared_ptr<const ElfFile>& object);
  std::unique_ptr<SplitUnit> join(Dwarf_Die skeleton, u64 id, const std::shared_ptr<const ElfFile>& file,
                                  DwarfSections sections);
  void open_packages();

  const Binary& binary_;
  const ElfFile& file_;
  bool has_looked_for_packages_ = false;
  std::vector<std::shared_ptr<const ElfFile>> packages_;
};

}  // namespace rootward
