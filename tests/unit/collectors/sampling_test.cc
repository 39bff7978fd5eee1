#include <gtest/gtest.h>

#include <random>

#include "collectors/cpu/timer_periods.h"
#include "collectors/waits/brief_waits.h"
#include "os/kernel_faults.h"

namespace rootward {
namespace {

TEST(TimerPeriods, KeepTheRateAndFallEvenlyOverLoopsInStepWithIt) {
  constexpr u64 kMean = 1'001'001;
  constexpr u64 kLength = 2000 * kMean;
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const std::array<u64, 2> periods = timer_periods(kMean, trial % 2 == 0, random());
    EXPECT_NEAR(1.0 / periods[0] + 1.0 / periods[1], 1.0 / kMean, 1e-6 / kMean);
    for (const u64 loop : {kMean, kMean / 2, kMean / 3, 2 * kMean, 5 * kMean, u64{1'000'000}}) {
      double ticks = 0;
      double in_first_half = 0;
      for (const u64 period : periods)
        for (u64 time = random() % period; time < kLength; time += period, ++ticks)
          in_first_half += time % loop < loop / 2 ? 1 : 0;
      ASSERT_NEAR(in_first_half / ticks, 0.5, 0.03) << loop << " " << periods[0];
    }
  }
}

TEST(BriefWaits, AddUpExactlyAndShareByLengthNotByNumber) {
  constexpr u64 kThinning = 10;
  std::mt19937 random(1);
  BriefWaits pool;
  std::array<double, 3> given{};
  const auto receive = [&](const Sample& wait) { given.at(wait.stack) += static_cast<double>(wait.value); };
  for (int wait = 0; wait < 200'000; ++wait) {
    const Sample sample{.value = wait % 2 == 0 ? 1000 : 9000, .stack = static_cast<StackId>(1 + wait % 2)};
    if (random() % kThinning == 0)
      pool.add(sample, kThinning);
    else
      pool.add_without_stack({.value = sample.value});
    if (pool.is_ripe(0)) pool.flush(receive);
  }
  pool.flush(receive);
  EXPECT_NEAR(given[0] + given[1] + given[2], 1e9, 1e4);
  EXPECT_NEAR(given[2] / 1e9, 0.9, 0.01);
}

TEST(KernelFaults, TheTruePatchLevelDecidesWhetherUserCopiesTakeALock) {
  const auto is_faulty = [](const char* release, const char* build = "#1 SMP", const char* signature = "") {
    return checks_user_copies_under_lock(upstream_version(release, build, signature));
  };
  for (const char* release : {"5.19.17", "6.0.0", "6.1.35-1.amzn2023", "6.2.16", "6.3.9-arch1"})
    EXPECT_TRUE(is_faulty(release)) << release;
  for (const char* release : {"5.15.0-91-generic", "5.18.19", "6.1.36", "6.3.10", "6.4.0", "7.3.0"})
    EXPECT_FALSE(is_faulty(release)) << release;
  EXPECT_TRUE(is_faulty("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)"));
  EXPECT_FALSE(is_faulty("6.1.0-0.deb11.13-amd64", "#1 SMP Debian 6.1.55-1~bpo11+1 (2023-10-08)"));
  EXPECT_TRUE(
      is_faulty("6.2.0-39-generic", "#40~22.04.1-Ubuntu", "Ubuntu 6.2.0-39.40~22.04.1-generic 6.2.16\n"));
  EXPECT_FALSE(is_faulty("6.1.0-1036-oem", "#36-Ubuntu", "Ubuntu 6.1.0-1036.36-oem 6.1.76\n"));
}

}  // namespace
}  // namespace rootward
