#include "symbols/symbolizer.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <random>

#include "symbols/running_kernel.h"

namespace rootward {
namespace {

class WithScratchFile : public testing::Test {
 protected:
  ~WithScratchFile() override { ::unlink(path.c_str()); }

  void write(std::string_view content) {
    ASSERT_EQ(write_all(UniqueFd(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600)).get(), content),
              0);
  }

  const std::string path = testing::TempDir() + "rootward-symbols-" + std::to_string(::getpid());
};

class CompiledProgram : public WithScratchFile {
 protected:
  void SetUp() override {
    ASSERT_EQ(std::system(("g++ -O2 -g tests/programs/names.cc -o " + path).c_str()), 0);
    image = *read_file(path);
  }

  std::string image;
};

TEST_F(CompiledProgram, GivesNoNamesOnceOverwritten) {
  const auto binary = *open_binary(path);
  const u64 main = binary->find_symbol("main")->address;
  Symbolizer symbolizer({});
  EXPECT_EQ(symbolizer.describe(*binary, {main + 1}).lines[0].function, "main");
  EXPECT_NE(symbolizer.describe(*binary, {main, true}).lines[0].function, "main");

  write(*read_file("/bin/sh"));
  const FrameDescription frame = symbolizer.describe(*binary, {0x1234, false, 0x1200});
  EXPECT_EQ(frame.lines[0].function, std::string(base_name(path)) + "+0x1200");
  EXPECT_EQ(frame.offset, 0x34U);
  EXPECT_NE(symbolizer.take_notes().at(0).find("overwritten"), std::string::npos);
}

TEST_F(CompiledProgram, IsNamedSomehowHoweverItIsDamaged) {
  const auto intact = std::move(*ElfFile::from_memory(image, "intact"));
  const ElfFile::Section text = intact->section(".text");
  std::vector<std::pair<u64, u64>> targets = {{0, 1024}, {image.size() - 2048, 2048}};
  for (const auto& header : intact->section_headers())
    if (header.size != 0 && header.offset + header.size <= image.size())
      targets.emplace_back(header.offset, header.size);

  std::mt19937 random(1);
  for (int round = 0; round < 600; ++round) {
    std::string damaged = image;
    const auto [start, size] = targets[random() % targets.size()];
    for (u64 count = 1 + random() % 30; count > 0; --count)
      damaged[start + random() % size] = static_cast<char>(random() % 3 == 0 ? 0xff : random());
    if (round % 20 == 0) damaged.resize(random() % damaged.size());
    write(damaged);
    const auto binary = BinaryStore({}).get({.file = {path}});
    binary->functions();
    Symbolizer symbolizer({});
    for (u64 address = text.address - 128; address < text.address + text.bytes.size(); address += 23)
      for (const auto& line : symbolizer.describe(*binary, {address}).lines)
        ASSERT_FALSE(line.function.empty());
  }
}

constexpr std::string_view kList =
    "0000000000001000 A cpu_number\n"
    "ffffffff81000000 T _text\n"
    "ffffffff81000000 T startup_64\n"
    "ffffffff810000f0 T __pfx_schedule\n"
    "ffffffff81000100 T schedule\n"
    "damaged\n"
    "ffffffff81000200 t copy_page.cold\n"
    "ffffffff81000300 T _etext\n"
    "ffffffffc0000000 t ext4_read\t[ext4]\n"
    "ffffffffc0400000 t bpf_prog_6deef7357e7b4530_filter\t[bpf]\n";

using KernelList = WithScratchFile;

std::string kernel_name(Symbolizer& symbolizer, u64 address, bool is_return = false) {
  return symbolizer.describe_kernel(address, is_return).lines.at(0).function;
}

MappingEvent kernel_at(u64 start, const std::string& build_id) {
  return {0, kKernelPid, start, 0x300, start, {"[kernel.kallsyms]_text", build_id}};
}

TEST_F(KernelList, NamesTheKernelItsModulesAndBpfPrograms) {
  write(kList);
  Symbolizer symbolizer({.kallsyms = path});
  EXPECT_EQ(kernel_name(symbolizer, 0xffffffff81000000), "startup_64");
  EXPECT_EQ(kernel_name(symbolizer, 0xffffffff81000200, true), "schedule");
  EXPECT_EQ(kernel_name(symbolizer, 0xffffffff81000200), "copy_page");
  EXPECT_EQ(kernel_name(symbolizer, 0xffffffff81000300), "[kernel.kallsyms]+0xffffffff81000300");
  EXPECT_EQ(symbolizer.describe_kernel(0xffffffffc0000010, false).module_path, "[ext4]");
  EXPECT_EQ(kernel_name(symbolizer, 0xffffffffc0400010), "bpf_prog_6deef7357e7b4530_filter");
  EXPECT_TRUE(symbolizer.take_notes().empty());
}

TEST_F(KernelList, FromAnotherBootNamesTheKernelButNotItsModules) {
  write(kList);
  Symbolizer symbolizer({.kallsyms = path});
  symbolizer.add_kernel_mapping(kernel_at(0xffffffff9a000000, ""));
  symbolizer.add_kernel_mapping(
      {0, kKernelPid, 0xffffffffc0000000, 0x1000, 0, {"/lib/modules/snd-pcm.ko.xz"}});
  symbolizer.add_kernel_mapping({0, kKernelPid, 0xffffffffc0100000, 0x40, 0, {"bpf_prog_1_probe"}});
  EXPECT_EQ(kernel_name(symbolizer, 0xffffffff9a000110), "schedule");
  EXPECT_EQ(kernel_name(symbolizer, 0xffffffffc0000010), "[snd_pcm]+0x10");
  EXPECT_EQ(kernel_name(symbolizer, 0xffffffffc0100010), "bpf_prog_1_probe");
}

TEST_F(KernelList, WithHiddenAddressesGetsANote) {
  write("0000000000000000 T _text\n0000000000000000 T schedule\n");
  Symbolizer symbolizer({.kallsyms = path});
  EXPECT_EQ(kernel_name(symbolizer, 0x10), "[kernel.kallsyms]+0x10");
  EXPECT_NE(symbolizer.take_notes().at(0).find("lists no addresses"), std::string::npos);
}

TEST(RunningKernel, ServesItsOwnBuildWhereverThatLayAndNoOther) {
  const Kallsyms list = read_running_kallsyms();
  if (list.empty()) GTEST_SKIP() << "the kernel hides its addresses from this user";
  const u64 schedule = *list.address_of("schedule");
  for (int run = 0; run < 2; ++run) {
    Symbolizer live({.search = {.live = true}});
    EXPECT_EQ(kernel_name(live, schedule + 1), "schedule");
  }
  for (const std::string& id : {running_build_id(), std::string("00112233"), std::string()}) {
    Symbolizer symbolizer({});
    // As perf does, on a kernel that does not list _text.
    const std::string anchor = list.address_of("_text") ? "_text" : "_stext";
    MappingEvent kernel = kernel_at(*list.address_of(anchor) + 0x200000, id);
    kernel.file.path = "[kernel.kallsyms]" + anchor;
    symbolizer.add_kernel_mapping(kernel);
    const bool is_same = !id.empty() && id == running_build_id();
    EXPECT_EQ(kernel_name(symbolizer, schedule + 0x200001) == "schedule", is_same);
    EXPECT_EQ(symbolizer.take_notes().empty(), is_same);
  }
}

}  // namespace
}  // namespace rootward
