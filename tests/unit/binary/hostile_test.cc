// Files that a profiled process made, or changes while we read them.
#include <dlfcn.h>
#include <dwarf.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "base/limits.h"
#include "binary/mapped_file.h"
#include "symbols/symbolizer.h"
#include "unwind/cfi_program.h"
#include "unwind/unwind_table.h"

namespace rootward {
namespace {

std::shared_ptr<UniqueFd> file_in_memory(std::string_view content) {
  auto file = std::make_shared<UniqueFd>(::memfd_create("hostile", MFD_CLOEXEC));
  EXPECT_EQ(write_all(file->get(), content), 0);
  return file;
}

TEST(MappedFile, AStringWithoutAnEndStopsWhereTheFileDoes) {
  const std::size_t size = ::sysconf(_SC_PAGESIZE);
  const auto mapped = MappedFile::map(file_in_memory(std::string(size, 'x'))->get(), "file");
  EXPECT_EQ(std::strlen(as_text((*mapped)->bytes()).data()), size);
}

TEST(MappedFile, MayBeCutOrRewrittenWhileItsTablesAreInUse) {
  Dl_info found{};
  ASSERT_NE(::dladdr(::dlsym(::dlopen("libm.so.6", RTLD_LAZY), "cbrt"), &found), 0);
  const std::string library = *read_file(found.dli_fname);
  std::mt19937 random(1);
  for (int round = 0; round < 12; ++round) {
    const auto file = file_in_memory(library);
    const auto binary = BinaryStore({}).get({.file = {"/library"}, .opened = file});
    const std::vector<ElfSymbol> functions = binary->functions();
    ASSERT_FALSE(functions.empty());
    UnwindTable table(*binary);
    for (int step = 0; step < 300; ++step) {
      const u64 address = functions[random() % functions.size()].address + 4;
      table.frame_rule(address, false);
      table.rule(address, true);
      binary->function_at(address);
      binary->find_symbol("cbrt");
      const auto place = static_cast<off_t>(random() % library.size());
      const std::string noise(random() % 9000, static_cast<char>(random()));
      ASSERT_GE(step == 200 && round % 2 == 0 ? ::ftruncate(file->get(), place)
                                              : ::pwrite(file->get(), noise.data(), noise.size(), place),
                0);
    }
    ASSERT_EQ(::ftruncate(file->get(), 0), 0);
    EXPECT_TRUE(binary->files_changed());
    EXPECT_TRUE(
        Symbolizer({}).describe(*binary, {functions[0].address}).lines[0].function.starts_with("library+"));
  }
}

std::string debug_frame_with(const std::string& instructions, const std::string& augmentation = "") {
  std::string section;
  const auto add_entry = [&](u32 id, const std::string& body) {
    append_raw(section, static_cast<u32>(sizeof id + body.size()));
    append_raw(section, id);
    section += body;
  };
  add_entry(~u32{0}, "\1" + augmentation + std::string{0, 1, 0x78, 16, DW_CFA_def_cfa, 7, 8});
  std::string range;
  append_raw(range, u64{0x1000});
  append_raw(range, u64{0x10});
  add_entry(0, range + instructions);
  return section;
}

bool has_row(const std::string& section) {
  const std::optional<Fde> entry = CfiTable::debug_frame(as_bytes(section)).find(0x1000);
  return entry && cfi_row(*entry, 0x1000);
}

TEST(CallFrameTables, WhatWouldBeSlowAtEveryAddressOrFrameIsNoRule) {
  EXPECT_TRUE(has_row(debug_frame_with(std::string(limits::kLargestFunctionTable - 20, DW_CFA_nop))));
  EXPECT_FALSE(has_row(debug_frame_with(std::string(limits::kLargestFunctionTable, DW_CFA_nop))));
  EXPECT_TRUE(has_row(debug_frame_with("", "S")));
  EXPECT_FALSE(has_row(debug_frame_with("", std::string(100, 'S'))));
  const auto expression = [](char number) {
    return std::string{DW_CFA_val_expression, number, 100} + std::string(100, static_cast<char>(DW_OP_nop));
  };
  EXPECT_TRUE(has_row(debug_frame_with(expression(1) + expression(2))));
  EXPECT_FALSE(has_row(debug_frame_with(expression(1) + expression(2) + expression(3))));
}

}  // namespace
}  // namespace rootward
