#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <map>

#include "binary/mapped_file.h"
#include "resolve/launched_files.h"
#include "resolve/stack_builder.h"

namespace rootward {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr u64 kSecond = 1'000'000'000;

MappingEvent mapping_at(i32 pid, u64 start, u64 length, const std::string& path) {
  return {.pid = pid, .start = start, .length = length, .file = {path}};
}

class Resolving : public testing::Test {
 protected:
  Profile profile_;
  SharedState shared_{{}, profile_};
  TaskTable tasks_{shared_};
};

TEST(FrameIds, DescriptionsShareAnIdOnlyIfEveryFieldIsEqual) {
  FrameIds ids(0);
  const auto add = [&](FrameDescription::Line line) {
    return ids.add(FrameDescription{.lines = {std::move(line)}});
  };
  EXPECT_EQ(add({"add", "Shop.java", 1, "(int)"}), 0U);
  EXPECT_EQ(add({"add", "Shop.java", 1, "(long)"}), 1U);
  EXPECT_EQ(add({"addS", "hop.java", 1, "(int)"}), 2U);
  EXPECT_EQ(add({"add", "Shop.java", 1, "(int)", ""}), 3U);
  EXPECT_EQ(add({"add", "Shop.java", 1, "(int)"}), 0U);
  EXPECT_EQ(ids.pending.size(), 4U);
}

TEST(FrameIds, ASourcesNamesHoldForOneProcess) {
  FrameIds ids(0);
  EXPECT_EQ(ids.unknown_frame(1, nullptr, 0x10, false), ids.unknown_frame(2, nullptr, 0x10, false));
  ids.source_namer = [](i32 pid, const MappingEvent*, u64, bool) {
    return FrameDescription{.lines = {{std::to_string(pid)}}};
  };
  EXPECT_NE(ids.unknown_frame(1, nullptr, 0x20, false), ids.unknown_frame(2, nullptr, 0x20, false));
}

TEST_F(Resolving, MappingsOfOneFileShareAnImageUntilItIsIdle) {
  const std::weak_ptr<Image> first = shared_.images.image_of(mapping_at(1, 0x1000, 0x1000, "/missing/a"));
  EXPECT_EQ(shared_.images.image_of(mapping_at(2, 0x5000, 0x1000, "/missing/a")), first.lock());
  const std::shared_ptr<Image> held = shared_.images.image_of(mapping_at(2, 0x6000, 0x1000, "/missing/b"));
  shared_.images.release_idle_images();
  shared_.images.release_idle_images();
  EXPECT_TRUE(first.expired());
  EXPECT_EQ(shared_.images.image_of(mapping_at(3, 0x6000, 0x1000, "/missing/b")), held);
}

TEST(MappedCode, AJitThatProtectsItsPagesAgainChangesNothing) {
  MappedCode code;
  const auto map = [&](u64 start, u64 length) {
    return code.map(std::make_shared<CodeMapping>(CodeMapping{mapping_at(1, start, length, "//anon")}));
  };
  EXPECT_FALSE(map(0x1000, 0x3000));
  EXPECT_FALSE(map(0x2000, 0x1000));
  EXPECT_TRUE(map(0x3000, 0x2000));
  EXPECT_TRUE(code.locate(0x4fff).is_jit_code());
  EXPECT_EQ(code.locate(0x5000).mapping, nullptr);
  EXPECT_NE(code.locate(0x5000, true).mapping, nullptr);
}

TEST_F(Resolving, AChildHasItsParentsCodeUntilItExecs) {
  tasks_.on_task({.kind = TaskEvent::exec, .pid = 1, .tid = 1, .comm = "shell"});
  tasks_.on_mapping(mapping_at(1, 0x1000, 0x1000, "/missing/shell"));
  tasks_.on_task({.kind = TaskEvent::fork, .pid = 2, .tid = 2, .parent_pid = 1, .parent_tid = 1});
  EXPECT_TRUE(tasks_.process(2).is_code(0x1800));
  EXPECT_EQ(tasks_.thread(2, 2).comm, "shell");
  tasks_.on_task({.kind = TaskEvent::exec, .pid = 2, .tid = 2, .comm = "tool"});
  EXPECT_FALSE(tasks_.process(2).is_code(0x1800));
  EXPECT_TRUE(tasks_.process(1).is_code(0x1800));
}

TEST_F(Resolving, AThreadIsKeptForAMomentAfterItsExit) {
  tasks_.on_task({.kind = TaskEvent::exit, .time = kSecond, .pid = 1, .tid = 1});
  tasks_.on_task({.kind = TaskEvent::rename, .time = kSecond + 1000, .pid = 2, .tid = 2});
  EXPECT_TRUE(tasks_.has_thread(1));
  tasks_.on_task({.kind = TaskEvent::rename, .time = 2 * kSecond, .pid = 2, .tid = 2});
  EXPECT_FALSE(tasks_.has_thread(1));
}

TEST_F(Resolving, OnlyKernelStacksCanBeWalkedDuringAGap) {
  const u64 chain[] = {0x1000};
  tasks_.on_gap(kSecond);
  EXPECT_FALSE(tasks_.can_walk({.pid = 1, .tid = 1, .user_chain = chain}));
  EXPECT_TRUE(tasks_.can_walk({.pid = 1, .tid = 1, .kernel_chain = chain}));
}

TEST_F(Resolving, ATrimmedStackKeepsTheFramesNearestTheLeaf) {
  const u64 kernel[] = {0xffff0001};
  const u64 user[] = {0x1001, 0x1002, 0x1003};
  tasks_.on_mapping(mapping_at(1, 0x1000, 0x1000, "/missing/a"));
  Sample sample;
  StackBuilder(profile_.stacks, shared_.frames)
      .build({.pid = 1, .tid = 1, .kernel_chain = kernel, .user_chain = user, .max_frames = 2},
             tasks_.thread(1, 1), true, sample);
  std::vector<FrameId> frames;
  profile_.stacks.frames(sample.stack, frames);
  EXPECT_THAT(frames, ElementsAre(tasks_.process(1).chain_frame(0x1001, false),
                                  shared_.frames.kernel_frame(0xffff0001, false)));
  EXPECT_EQ(sample.end, StackEnd::max_stack);
}

TEST(UnreadFrames, AnInterpreterThatNamedCodeCalledLacksNothing) {
  Profile profile;
  FrameIds ids(100);
  HeldFrames held(ids);
  Notes notes(profile);
  UnreadFrames unread(held, notes);
  const UnreadRuntime runtime{"Toy", "A note.", true};
  unread.add_interpreter(1, runtime);
  unread.add_named_jit_frame(2);
  std::vector<FrameId> frames{1, 2, 3};
  EXPECT_FALSE(unread.insert_marks(frames));
  EXPECT_THAT(profile.notes, ElementsAre());
  frames = {1, 2, 1, 1, 3, 1};
  EXPECT_TRUE(unread.insert_marks(frames));
  EXPECT_THAT(frames, ElementsAre(1, 2, 1, 1, 100, 3, 1, 100));
  EXPECT_THAT(profile.notes, ElementsAre("A note."));
}

class SettingsStore final : public ProcessControl {
 public:
  bool set(i32 pid, const rw_process& settings) override {
    bounds[pid] = settings.open_stack_bound;
    return true;
  }
  void forget(i32 pid) override { bounds.erase(pid); }
  void add_program_plan(const rw_program& /*program*/, const rw_plan& /*plan*/) override {}

  std::map<i32, u64> bounds;
};

TEST(CaptureSettings, TheBoundOfOpenStacksFollowsTheDeepestWalk) {
  SettingsStore store;
  Capture capture;
  capture.registers.set(abi_of(capture.arch).sp, 0);
  {
    CaptureSettings settings(&store, 1);
    settings.tune_open_stack_bound(capture, {.last_sp = 100'000});
    EXPECT_TRUE(store.bounds.empty()) << "One walk is too few to shrink it.";
    for (int walks = 1; walks < 32; ++walks) settings.tune_open_stack_bound(capture, {.last_sp = 100});
    EXPECT_EQ(store.bounds[1], 512U << 10);
    settings.tune_open_stack_bound(capture, {.last_sp = 200'000});
    EXPECT_EQ(store.bounds[1], 1U << 20);
  }
  EXPECT_TRUE(store.bounds.empty());
}

TEST(TargetMemory, IsReadOnlyIfLive) {
  const u64 word = 42;
  std::array<u8, sizeof word> bytes{};
  EXPECT_EQ(open_no_memory(::getpid())->read(reinterpret_cast<u64>(&word), bytes), 0U);
  EXPECT_EQ(open_live_memory(::getpid())->read(reinterpret_cast<u64>(&word), bytes), sizeof word);
  EXPECT_EQ(load<u64>(bytes.data()), word);
}

TEST(LaunchedFiles, AreFoundBehindWrappersAndScripts) {
  const std::string script = testing::TempDir() + "launched-" + std::to_string(::getpid());
  const std::string self = real_path("/proc/self/exe");
  std::ofstream(script) << "#! /missing/env " << self << " -x\n";
  ::chmod(script.c_str(), 0700);
  const std::vector<LaunchedProgram> programs =
      programs_of_command({"no-such-wrapper", "exec " + script + " 1", "/"});
  ::unlink(script.c_str());
  ASSERT_EQ(programs.size(), 1U);
  EXPECT_EQ(programs[0].executable, self);
  EXPECT_THAT(programs[0].libraries, Contains(HasSubstr("/libc.so")));
}

}  // namespace
}  // namespace rootward
