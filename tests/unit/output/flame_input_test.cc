#include <gtest/gtest.h>

#include <random>

#include "output/flame/input.h"

namespace rootward {
namespace {

constexpr u64 kFlameStart = 1'000'000'000;
constexpr u64 kFlameInterval = 1'000'000;

TEST(FlameInput, LastsUntilTheEndOfItsLongestCall) {
  FlameInput input("calls");
  const EventId event = input.profile.intern_event({.name = "calls", .kind = EventKind::calls});
  input.profile.threads.intern(1, 1, "app");
  input.add({.time = 100, .value = 10, .duration = 900, .event = event});
  input.add({.time = 200, .value = 50, .duration = 50, .event = event});
  EXPECT_EQ(input.last_time(), 1000U);
}

TEST(FlameInput, KeepsTheOwnTimeOfACallWithVeryManyCallees) {
  constexpr u64 kCallees = 50'000;
  FlameInput input("calls");
  input.profile.intern_event({"calls", EventKind::calls, Unit::nanoseconds});
  input.profile.threads.intern(1, 1, "app");
  const StackId caller = input.profile.stacks.intern(kEmptyStack, 0);
  const StackId callee = input.profile.stacks.intern(caller, 1);
  for (u64 i = 0; i < kCallees; ++i)
    input.add({.time = kFlameStart + 10 * i + 3, .value = 7, .duration = 7, .stack = callee});
  input.add({.time = kFlameStart, .value = 3 * kCallees, .duration = 10 * kCallees, .stack = caller});

  double own = 0;
  double in_first_half = 0;
  for (const FlameInput::Record& record : input.records()) {
    if (record.stack != caller) continue;
    own += record.value;
    if (record.time < kFlameStart + 5 * kCallees) in_first_half += record.value;
  }
  EXPECT_EQ(own, 3 * kCallees);
  EXPECT_NEAR(in_first_half, own / 2, own / 1000);
}

TEST(FlameInput, AddsUpNeighboursPastItsLimitAndKeepsEveryTotal) {
  constexpr u64 kSamples = 50'000;
  FlameInput input("long run", /*limit=*/4000);
  input.profile.intern_event({"cpu-clock"});
  const StackId stacks[] = {input.profile.stacks.intern(kEmptyStack, 0),
                            input.profile.stacks.intern(kEmptyStack, 1)};
  std::mt19937 random(1);
  std::map<std::pair<StackId, ThreadId>, double> values;
  for (u64 i = 0; i < kSamples; ++i) {
    const Sample sample{.time = kFlameStart + i * kFlameInterval,
                        .value = static_cast<i64>(random() % 100),
                        .stack = stacks[2 * i / kSamples],
                        .thread = static_cast<ThreadId>(random() % 3)};
    values[{sample.stack, sample.thread}] += static_cast<double>(sample.value);
    input.add(sample);
  }

  EXPECT_LT(input.records().size(), 4000U);
  EXPECT_LT(input.resolution(), kSamples * kFlameInterval / 100);
  EXPECT_EQ(input.quality().samples(), kSamples);
  double count = 0;
  for (const FlameInput::Record& record : input.records()) {
    count += record.count;
    values[{record.stack, record.thread}] -= record.value;
    EXPECT_EQ(record.stack, stacks[2 * (record.time - kFlameStart) / (kSamples * kFlameInterval)]);
  }
  EXPECT_EQ(count, kSamples);
  for (const auto& [identity, left] : values) EXPECT_EQ(left, 0);
}

TEST(FlameInput, KeepsMoreDistinctStacksThanItsLimit) {
  FlameInput input("no times", /*limit=*/8);
  input.profile.intern_event({"samples"});
  for (FrameId frame = 0; frame < 100; ++frame)
    input.add({.stack = input.profile.stacks.intern(kEmptyStack, frame)});
  EXPECT_EQ(input.records().size(), 100U);
}

TEST(FlameInput, LastsUntilTheEndOfAWait) {
  FlameInput input("waits");
  input.profile.intern_event({"off-cpu", EventKind::off_cpu, Unit::nanoseconds});
  input.add({.time = kFlameStart, .value = 5000});
  input.add({.time = kFlameStart + 10, .value = 20});
  EXPECT_EQ(input.last_time() - input.first_time(), 5000U);
}

}  // namespace
}  // namespace rootward
