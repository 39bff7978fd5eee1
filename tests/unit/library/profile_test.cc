#include <gmock/gmock.h>
#include <rootward/profile.h>

#include <fstream>

namespace {

constexpr const char* kRecording = "tests/fixtures/version-1.data";

std::vector<rootward::Sample> samples_of(const std::string& text) {
  const std::string path = testing::TempDir() + "rootward-library-" + std::to_string(getpid());
  std::ofstream(path) << text;
  std::vector<rootward::Sample> samples;
  rootward::read_profile(path, [&](const rootward::Sample& sample) { samples.push_back(sample); });
  std::remove(path.c_str());
  return samples;
}

TEST(PublicProfile, SamplesOutliveTheReading) {
  const std::vector<rootward::Sample> samples = samples_of(
      "server 12/34 [003] 5.000000250: 1000 cpu-clock:\n"
      "\tffffffff81000010 do_read+0x10 ([kernel.kallsyms])\n"
      "\t          401234 serve+0x4 (/bin/server)\n\n");
  ASSERT_EQ(samples.size(), 1);
  const rootward::Sample& sample = samples.front();
  EXPECT_EQ(sample.thread_name(), "server");
  EXPECT_EQ(sample.pid(), 12);
  EXPECT_EQ(sample.tid(), 34);
  EXPECT_EQ(sample.cpu(), 3);
  EXPECT_EQ(sample.time(), 5'000'000'250);
  EXPECT_EQ(sample.event(), "cpu-clock");
  EXPECT_EQ(sample.value(), 1000);
  const std::vector<rootward::Frame> frames = sample.stack().frames();
  ASSERT_EQ(frames.size(), 2);
  EXPECT_EQ(frames[0].function(), "do_read");
  EXPECT_EQ(frames[0].kind(), rootward::FrameKind::kernel);
  EXPECT_EQ(frames[1].function(), "serve");
  EXPECT_EQ(frames[1].kind(), rootward::FrameKind::native);
  EXPECT_EQ(frames[1].module(), "/bin/server");
  EXPECT_EQ(frames[1].address(), 0x401234);
}

TEST(PublicProfile, AStackMayBeNeitherWholeNorTruncated) {
  const std::vector<rootward::Sample> samples = samples_of("main;f 3\n[truncated: no-rule];main;g 2\n");
  ASSERT_EQ(samples.size(), 2);
  const rootward::Stack plain = samples[0].stack(), cut = samples[1].stack();
  EXPECT_EQ(samples[0].count(), 3);
  EXPECT_EQ(samples[0].cpu(), std::nullopt);
  EXPECT_EQ(plain.ending(), "unverified");
  EXPECT_FALSE(plain.is_whole() || plain.is_truncated());
  EXPECT_EQ(cut.ending(), "no-rule");
  EXPECT_TRUE(cut.is_truncated());
  EXPECT_NE(plain.id(), cut.id());
}

TEST(PublicProfile, AHandlersExceptionStopsTheReading) {
  int seen = 0;
  const auto stop = [&](const rootward::Sample&) { throw std::out_of_range(std::to_string(++seen)); };
  EXPECT_THROW(rootward::read_profile(kRecording, stop), std::out_of_range);
  EXPECT_EQ(seen, 1);
}

TEST(PublicProfile, TheSummaryNeedsNoHandler) {
  const rootward::Summary summary = rootward::read_profile(kRecording, nullptr);
  EXPECT_THAT(summary.property("format"), testing::HasSubstr("rootward"));
  EXPECT_EQ(summary.property("no such property"), "");
}

TEST(PublicProfile, AnErrorNamesItsCauseAndRemedy) {
  try {
    rootward::read_profile("CMakeLists.txt", nullptr);
    FAIL();
  } catch (const rootward::Error& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr("CMakeLists.txt"));
    EXPECT_STRNE(error.remedy(), "");
  }
  EXPECT_THROW(rootward::Options().itrace("?"), rootward::Error);
}

}  // namespace
