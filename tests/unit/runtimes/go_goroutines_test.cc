// The readers of Go's labels and types, on memory that holds anything.
#include <gmock/gmock.h>

#include <random>

#include "runtimes/go/layout.h"

namespace rootward::go {
namespace {

// Every word is a small number, which is a plausible count and a readable address, or else any number.
class Noise {
 public:
  bool operator()(u64 /*address*/, std::span<u8> into) {
    ++reads;
    for (std::size_t at = 0; at < into.size(); at += sizeof(u64)) {
      const u64 word = random_() >> random_() % 64;
      std::memcpy(&into[at], &word, std::min(sizeof word, into.size() - at));
    }
    return random_() % 500 != 0;
  }

  int reads = 0;

 private:
  std::mt19937_64 random_{1};
};

TEST(GoLabels, DamagedOnesCostBoundedWorkAndMemory) {
  Noise noise;
  for (u64 round = 0; round < 1000; ++round) {
    noise.reads = 0;
    const Labels labels = read_labels(8, {.labels_are_a_map = round % 2}, std::ref(noise));
    ASSERT_LT(noise.reads, 256);
    for (const auto& [key, value] : labels)
      ASSERT_LE(std::max(key.size(), value.size()), GO_LONGEST_LABEL + 3U);
  }
}

TEST(GoLabels, UnreadableOnesAreMarked) {
  const auto nothing = [](u64 /*address*/, std::span<u8> /*into*/) { return false; };
  for (const u64 is_map : {0, 1})
    EXPECT_EQ(read_labels(8, {.labels_are_a_map = is_map}, nothing), (Labels{{"labels", "[not read]"}}));
}

TEST(GoLayout, NoiseIsNoDescriptionOfAGoroutine) {
  Noise noise;
  for (int round = 0; round < 1000; ++round) {
    noise.reads = 0;
    ASSERT_FALSE(GoroutineLayout::read(8, std::ref(noise)));
    ASSERT_LT(noise.reads, 600);
  }
}

}  // namespace
}  // namespace rootward::go
