#include "output/report.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

#include "base/text.h"

namespace rootward {
namespace {

struct Recorded {
  explicit Recorded(const Event& event) {
    profile.intern_event(event);
    profile.threads.intern(1, 1, "app");
  }

  void add(std::string_view names, i64 value, u64 duration = 0, u8 flags = 0) {
    StackId stack = kEmptyStack;
    for (const std::string_view name : split(names, ';')) {
      const auto [frame, is_new] = frames.emplace(name, profile.frames.frame_count());
      if (is_new) profile.frames.add_frame({.lines = {{std::string(name)}}});
      stack = profile.stacks.intern(stack, frame->second);
    }
    tally.add({.value = value, .duration = duration, .stack = stack, .end = StackEnd::root, .flags = flags});
  }

  std::string table(bool by_total) const {
    const std::string path = testing::TempDir() + "rootward-" + std::to_string(::getpid()) + ".txt";
    Result<OutputFile> out = OutputFile::create(path);
    write_breakdown({subject_of("in", profile, tally, {}), {{.function = true}, by_total}, {}, *out});
    EXPECT_TRUE(out->commit());
    std::string text = *read_file(path);
    ::unlink(path.c_str());
    return text;
  }

  Profile profile;
  Tally tally{profile};
  std::map<std::string_view, FrameId> frames;
};

TEST(Report, CallsShowTheirCountAndTimes) {
  Recorded calls({"calls", EventKind::calls, Unit::nanoseconds});
  calls.add("main;walk;walk", 100, 100);
  calls.add("main;walk", 400, 500);
  calls.add("main;walk", 300, 300);
  calls.add("main", 200, 1000);
  EXPECT_EQ(calls.table(true),
            "in: 4 calls, 1.0 us; 100% whole\n\n"
            " Total  Total time   Self  Self time  Calls    Mean     Max  Function\n"
            "100.0%      1.0 us  20.0%     200 ns      1  1.0 us  1.0 us  main\n"
            " 80.0%      800 ns  80.0%     800 ns      3  300 ns  500 ns  walk\n");
}

TEST(Report, BytesAreRankedBySizeAndNotByCount) {
  Recorded heap({"alloc", EventKind::traced, Unit::bytes});
  heap.add("small", 512);
  heap.add("small", 512);
  heap.add("large", 3072);
  EXPECT_EQ(heap.table(false),
            "in: 3 hits of alloc, 4 KiB; 100% whole\n\n"
            " Self  Bytes  Total  Bytes  Hits  Function\n"
            "75.0%  3 KiB  75.0%  3 KiB     1  large\n"
            "25.0%  1 KiB  25.0%  1 KiB     2  small\n");
}

TEST(Report, WaitingForACpuIsToldFromSleeping) {
  Recorded waits({"off-cpu", EventKind::off_cpu, Unit::nanoseconds});
  waits.add("read", 300);
  waits.add("read", 100, 0, Sample::runnable);
  EXPECT_EQ(waits.table(false),
            "in: 2 waits of off-cpu, 400 ns; 100% whole\n\n"
            " Self    Time   Total    Time  Waits  Function\n"
            "75.0%  300 ns  100.0%  400 ns      1  read\n"
            "25.0%  100 ns   25.0%  100 ns      1  [waiting for a CPU]\n");
}

TEST(Shorten, DropsArgumentsBeforeNames) {
  EXPECT_EQ(shorten("std::map<int, long>::find(int const&)", 30, false), "std::map<int, long>::find(..)");
  EXPECT_EQ(shorten("std::map<int, long>::find(int const&)", 22, false), "std::map<..>::find(..)");
  EXPECT_EQ(shorten("net/http.(*Server).ListenAndServe", 30, false), "net/http.(..er).ListenAndServe");
}

TEST(Shorten, NeverExceedsTheWidthOrSplitsACharacter) {
  std::mt19937 random(1);
  constexpr std::string_view kPieces[] = {"a", "::", "<", ">", "(", ")", "->", ".", "\u6f22", "e\u0301"};
  for (int round = 0; round < 5000; ++round) {
    std::string name;
    for (unsigned pieces = random() % 30; pieces > 0; --pieces)
      name += kPieces[random() % std::size(kPieces)];
    const std::size_t width = random() % 30;
    const std::string shortened = shorten(name, width, round % 2 == 0);
    ASSERT_LE(display_width(shortened), width) << name;
    ASSERT_EQ(valid_utf8(shortened), shortened);
  }
}

}  // namespace
}  // namespace rootward
