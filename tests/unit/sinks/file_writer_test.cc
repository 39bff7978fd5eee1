#include "sinks/file_writer.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <semaphore>

#include "formats/recording/recording.h"

extern "C" __attribute__((noinline)) int a_function_to_name() { return getpid(); }

namespace rootward {
namespace {

// This program, whose debug information takes as long to read as the test likes.
class SlowBinary final : public Binary {
 public:
  const FileIdentity& identity() const override { return real_->identity(); }
  const ElfFile* elf() const override { return real_->elf(); }
  std::string problem() const override { return {}; }
  const ElfFile* debug_elf() const override { return nullptr; }
  std::optional<ElfSymbol> find_symbol(std::string_view name) const override {
    return real_->find_symbol(name);
  }
  std::optional<ElfSymbol> function_at(u64 address) const override { return real_->function_at(address); }
  std::vector<ElfSymbol> functions() const override { return {}; }
  const ElfFile* shared_dwarf_elf() const override { return nullptr; }
  bool files_changed() const override { return false; }

  const ElfFile* dwarf_elf() const override {
    is_read.acquire();
    is_read.release();
    return nullptr;
  }

  mutable std::binary_semaphore is_read{0};

 private:
  std::shared_ptr<Binary> real_ = *open_binary("/proc/self/exe");
};

std::vector<std::string> leaves_in(const std::string& path) {
  Result<InputStream> input = InputStream::open(path);
  Profile profile;
  SampleList list;
  std::vector<std::string> leaves;
  if (!input || !read_recording(*input, profile, list)) return leaves;
  for (const Sample& sample : list.samples)
    leaves.emplace_back(
        profile.frames.function_name(profile.frames.lines(profile.stacks.frame(sample.stack))[0].function));
  return leaves;
}

// Writes three batches, of which the second needs `binary`, and gives the file's bytes.
std::string record(const std::shared_ptr<SlowBinary>& binary,
                   const std::function<void(const std::string&)>& meanwhile) {
  const std::string path = testing::TempDir() + "file_writer_" + std::to_string(getpid());
  Profile profile;
  profile.intern_event({"cpu-clock"});
  const ThreadId thread = profile.threads.intern(1, 1, "test");
  recording::BatchEncoder batches;
  FileWriter writer(std::move(*RecordingFile::create(path)), std::make_shared<SharedNamer>(SymbolOptions{}));
  const PendingFrame frames[] = {FrameDescription{{{"before"}}},
                                 BinaryFrame{binary, {binary->find_symbol("a_function_to_name")->address}},
                                 FrameDescription{{{"after"}}}};
  for (FrameId frame = 0; frame < 3; ++frame) {
    batches.add({.stack = profile.stacks.intern(kEmptyStack, frame), .thread = thread});
    writer.submit({{frames[frame]}, batches.take(profile, false), frame == 0});
  }
  meanwhile(path);
  writer.wait();
  EXPECT_TRUE(writer.result());
  std::string bytes = *read_file(path);
  unlink(path.c_str());
  return bytes;
}

TEST(FileWriter, TheFileDoesNotWaitForDebugInformationAndEndsUpTheSame) {
  ASSERT_GT(a_function_to_name(), 0);
  const auto binary = std::make_shared<SlowBinary>();
  const std::string after_a_stall = record(binary, [&](const std::string& path) {
    const std::vector<std::string> all = {"before", "a_function_to_name", "after"};
    for (int tries = 0; tries < 6000 && leaves_in(path) != all; ++tries) usleep(10'000);
    EXPECT_EQ(leaves_in(path), all);
    binary->is_read.release();
  });
  EXPECT_EQ(record(binary, [](const std::string&) {}), after_a_stall);
}

}  // namespace
}  // namespace rootward
