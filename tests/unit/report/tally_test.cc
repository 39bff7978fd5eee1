#include "analysis/tally.h"

#include <gtest/gtest.h>

#include <random>

#include "model/sample_batch.h"

namespace rootward {
namespace {

auto row_key_of(const Sample& sample) {
  return std::tuple(sample.event, sample.thread, sample.labels, sample.stack, sample.end,
                    sample.flags & Sample::joined);
}

// Runs of equal samples among different ones, of two events. A stack's id is its depth.
std::vector<Sample> mixed_samples(Profile& profile, u8 flags) {
  constexpr StackEnd kEnds[] = {StackEnd::root, StackEnd::max_stack, StackEnd::kernel_only};
  profile.events = {{"first"}, {"second"}};
  for (StackId stack = 0; stack < 40; ++stack) profile.stacks.append(stack, 0);
  std::mt19937 random(flags);
  std::vector<Sample> samples;
  while (samples.size() < 40'000)
    samples.insert(samples.end(), 1 + random() % 3,
                   {.time = random() % 1000,
                    .count = static_cast<double>(1 + random() % 2),
                    .value = static_cast<i64>(random() % 100),
                    .stack = static_cast<StackId>(random() % 41),
                    .thread = static_cast<ThreadId>(random() % 3),
                    .event = static_cast<EventId>(random() % 2),
                    .end = kEnds[random() % 3],
                    .flags = static_cast<u8>(random() & flags),
                    .labels = static_cast<LabelSetId>(random() % 2)});
  return samples;
}

TEST(Tally, BatchesAddUpLikeAPlainMap) {
  for (const int flags : {0, Sample::joined | Sample::summed, Sample::joined | Sample::synthesized}) {
    Profile profile;
    Tally tally(profile);
    SampleBatch batch(tally);
    std::map<decltype(row_key_of({})), std::pair<double, i64>> sums;
    std::array<std::vector<Sample>, 2> firsts;
    u64 whole = 0;
    for (const Sample& sample : mixed_samples(profile, flags)) {
      batch.add(sample);
      const auto [sum, is_new] = sums.try_emplace(row_key_of(sample));
      if (is_new) firsts.at(sample.event).push_back(sample);
      sum->second = {sum->second.first + sample.count, sum->second.second + sample.value};
      if (sample.end == StackEnd::root && (sample.flags & (Sample::joined | Sample::synthesized)) == 0)
        whole += (sample.flags & Sample::summed) != 0 ? static_cast<u64>(sample.count) : 1;
    }
    batch.flush();

    for (const EventId event : {0, 1}) {
      const auto& rows = tally.of(event).samples;
      ASSERT_EQ(rows.size(), firsts[event].size());
      for (std::size_t row = 0; row < rows.size(); ++row) {
        ASSERT_EQ(row_key_of(rows[row]), row_key_of(firsts[event][row]));
        ASSERT_EQ(rows[row].time, firsts[event][row].time);
        ASSERT_EQ(std::pair(rows[row].count, rows[row].value), sums[row_key_of(rows[row])]);
      }
    }
    EXPECT_EQ(tally.quality().whole(), whole);
    EXPECT_EQ(tally.quality().max_depth(), 40U);
    EXPECT_EQ(tally.first_time(), 1U);
    EXPECT_EQ(tally.last_time(), 999U);
  }
}

TEST(Tally, ARecordedSampleTellsItsDepthAfterASynthesizedOneOfItsStack) {
  Profile profile;
  profile.events = {{"first"}};
  const StackId stack = profile.stacks.append(kEmptyStack, 0);
  Tally tally(profile);
  tally.add({.stack = stack, .flags = Sample::synthesized});
  EXPECT_EQ(tally.quality().max_depth(), 0U);
  tally.add_all(std::array{Sample{.stack = stack}});
  EXPECT_EQ(tally.quality().max_depth(), 1U);
}

}  // namespace
}  // namespace rootward
