#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/demangle.h"
#include "binary/file_finder.h"
#include "binary/symbol_table.h"

namespace rootward {
namespace {

std::string path_of_library(const char* name) {
  char folder[4096] = {};
  void* handle = ::dlopen(name, RTLD_LAZY);
  EXPECT_EQ(::dlinfo(handle, RTLD_DI_ORIGIN, folder), 0);
  return std::string(folder) + "/" + name;
}

class CopiedLibrary : public testing::Test {
 protected:
  CopiedLibrary() { overwrite(original); }
  ~CopiedLibrary() override { ::unlink(path.c_str()); }

  void overwrite(std::string_view content) {
    ASSERT_EQ(write_all(UniqueFd(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600)).get(), content),
              0);
  }

  const std::string path = testing::TempDir() + "rootward-library-" + std::to_string(::getpid());
  const std::string original = *read_file(path_of_library("libm.so.6"));
  const std::string other = *read_file(path_of_library("libdl.so.2"));
  const std::string id = (*ElfFile::from_memory(original, "libm"))->build_id();
  BinaryStore store{{.live = true}};
};

TEST_F(CopiedLibrary, StaysReadableWhenDeleted) {
  const auto binary = store.get({.pid = ::getpid(), .file = {path, id}});
  ::unlink(path.c_str());
  overwrite(other);
  EXPECT_TRUE(binary->find_symbol("cbrt"));
  EXPECT_FALSE(binary->files_changed());
}

TEST_F(CopiedLibrary, IsKnownToBeOverwrittenAndReadsWithoutACrash) {
  const auto binary = store.get({.pid = ::getpid(), .file = {path}});
  EXPECT_EQ(binary->identity().build_id, id);
  overwrite(other);
  EXPECT_TRUE(binary->files_changed());
  EXPECT_EQ(binary->elf()->image().back(), 0);
  EXPECT_NE(store.get({.pid = ::getpid(), .file = {path}})->identity().build_id, id);
}

TEST_F(CopiedLibrary, IsKnownToBeOverwrittenWithoutTruncation) {
  const timespec long_ago[2] = {{1, 0}, {1, 0}};
  ::utimensat(AT_FDCWD, path.c_str(), long_ago, 0);
  const auto binary = store.get({.pid = ::getpid(), .file = {path}});
  ASSERT_EQ(write_all(UniqueFd(::open(path.c_str(), O_WRONLY)).get(), other), 0);
  EXPECT_TRUE(binary->files_changed());
}

TEST_F(CopiedLibrary, IsRefusedIfItsBuildOrInodeDiffers) {
  const auto opened = std::make_shared<UniqueFd>(std::move(*open_for_reading(path)));
  const auto binary = store.get({.pid = ::getpid(), .file = {path, "00112233"}, .opened = opened});
  EXPECT_EQ(binary->elf(), nullptr);
  EXPECT_EQ(binary->problem(), path + " is not the build that was recorded.");
  EXPECT_EQ(store.get({.pid = ::getpid(), .file = {path, "", 1, ~u64{0}}, .opened = opened})->elf(), nullptr);
  EXPECT_NE(store.get({.pid = ::getpid(), .file = {"/gone", id}, .opened = opened})->elf(), nullptr);
}

TEST_F(CopiedLibrary, HoldsNoDescriptor) {
  const int lowest_free = open_for_reading(path)->get();
  const auto binary = store.get({.pid = ::getpid(), .file = {path, id}});
  binary->functions();
  EXPECT_EQ(open_for_reading(path)->get(), lowest_free);
}

TEST_F(CopiedLibrary, AFifoInItsPlaceDoesNotBlock) {
  ::unlink(path.c_str());
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  EXPECT_EQ(store.get({.pid = ::getpid(), .file = {path, "00112233"}})->elf(), nullptr);
  EXPECT_FALSE(open_binary(path));
}

TEST_F(CopiedLibrary, EveryExportedSymbolIsFoundByNameAndByAddress) {
  const auto elf = ElfFile::from_memory(original, "libm");
  const SymbolTable table(**elf, SHT_DYNSYM);
  ASSERT_GT(table.size(), 1000U);
  for (std::size_t index = 0; index < table.size(); index += 7) {
    const ElfSymbol symbol = table[index];
    if (symbol.section == SHN_UNDEF || symbol.type != STT_FUNC) continue;
    EXPECT_TRUE(table.find(symbol.name)) << symbol.name;
    EXPECT_EQ(table.function_at(symbol.address + symbol.size - 1)->address, symbol.address) << symbol.name;
    EXPECT_EQ((*elf)->address_of_offset(*(*elf)->offset_of_address(symbol.address)), symbol.address);
  }
  EXPECT_FALSE(table.find("no_such_function"));
}

TEST(ElfFile, AMappingMayStartBeforeItsExecutableSegment) {
  std::string image;
  append_raw(image, Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
                               .e_phoff = sizeof(Elf64_Ehdr),
                               .e_phentsize = sizeof(Elf64_Phdr),
                               .e_phnum = 2});
  append_raw(image, Elf64_Phdr{PT_LOAD, PF_R, 0, 0, 0, 0x1640, 0x1640, 0x1000});
  append_raw(image, Elf64_Phdr{PT_LOAD, PF_R | PF_X, 0x1640, 0x2640, 0, 0x100, 0x100, 0x1000});
  const auto elf = ElfFile::from_memory(image, "linked by lld");
  EXPECT_EQ((*elf)->address_of_offset(0x1000), 0x2000U);
  EXPECT_EQ((*elf)->address_of_offset(0x1650), 0x2650U);
  EXPECT_EQ((*elf)->address_of_offset(0x5000), std::nullopt);
}

TEST(BinaryStore, OurOwnVdsoServesOnlyThisKernel) {
  const auto live = BinaryStore({.live = true}).get({.file = {"[vdso]"}});
  ASSERT_NE(live->elf(), nullptr);
  BinaryStore recorded({});
  EXPECT_NE(recorded.get({.file = live->identity()})->elf(), nullptr);
  EXPECT_EQ(recorded.get({.file = {"[vdso]", "00112233"}})->elf(), nullptr);
}

TEST(BuildId, MayBePaddedOrCut) {
  EXPECT_TRUE(same_build_id("abcd0000", "abcd"));
  EXPECT_TRUE(same_build_id(std::string(40, 'a'), std::string(64, 'a')));
  EXPECT_FALSE(same_build_id("abcd01", "abcd"));
  EXPECT_FALSE(same_build_id("", ""));
}

TEST(Demangle, GivesTheFunctionAlone) {
  EXPECT_EQ(demangle("_ZNSt6vectorIiSaIiEE9push_backERKi"),
            "std::vector<int, std::allocator<int> >::push_back");
  EXPECT_EQ(demangle("_ZN4shop8checkoutIlEEvT_.isra.0.cold"), "shop::checkout<long>");
  EXPECT_EQ(demangle("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123"), "core::fmt::write");
  EXPECT_EQ(demangle("_RNvNtCs1234_4shop4till4ring"), "shop::till::ring");
  EXPECT_EQ(demangle("parse.part.0"), "parse");
  EXPECT_EQ(demangle("main.part"), "main.part");
  EXPECT_EQ(demangle("_Znot"), "_Znot");
}

TEST(Demangle, TakesLongNamesAndSurvivesHostileOnes) {
  std::string nested = "_ZN";
  for (int level = 0; level < 1000; ++level) nested += "3abc";
  EXPECT_TRUE(demangle(nested + "Ev").starts_with("abc::abc::"));
  EXPECT_FALSE(demangle("_Z1fI" + std::string(16000, 'P') + "iEvv").empty());
  EXPECT_FALSE(demangle("_RINvC1a1f" + std::string(16000, 'S') + "hE").empty());

  // Each type is a pair of the one before, so the name doubles 34 times.
  std::string doubling = "_Z1fI1pIiiE";
  for (const char last : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXY"))
    doubling += std::string("S0_IS") + last + "_S" + last + "_E";
  EXPECT_EQ(demangle(doubling + "Evv"), doubling + "Evv");
}

}  // namespace
}  // namespace rootward
