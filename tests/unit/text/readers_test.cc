#include "formats/pprof/readers.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

#include "formats/pprof/pprof.h"
#include "formats/text/folded_reader.h"
#include "formats/text/script_reader.h"
#include "formats/text/seconds.h"
#include "formats/unknown_format.h"
#include "os/line_reader.h"

namespace rootward {
namespace {

constexpr std::string_view kScript =
    "# hostname : box\n"
    "a b 1/2 [003] 4.000005: 6 cycles:u: \n"
    "\t      10 in+0x1 (inlined)\n\t      10 f(int)+0x1 (/a b)\n  f.c:3\n\t      20 A::f->B::g "
    "(/tmp/perf-1.map)\n"
    " ABI:2 AX:0x1\n"
    "             a b 2 4.1: 1 cycles:                0           400123 g+0x2 (/a) 0x1/0x2/P/-/-/0\n";

using ReadText = Result<> (*)(InputStream&, Profile&, SampleSink&);

// Fails the test if a sample refers to anything that its profile lacks.
struct CheckedProfile final : SampleSink {
  void add(const Sample& sample) override {
    ASSERT_LT(sample.stack, profile.stacks.size());
    ASSERT_LT(sample.thread, profile.threads.size());
    ASSERT_LT(sample.event, profile.events.size());
    for (StackId stack = sample.stack; stack != kEmptyStack; stack = profile.stacks.parent(stack))
      ASSERT_LT(profile.stacks.frame(stack), profile.frames.frame_count());
    samples.push_back(sample);
  }

  bool read(ReadText reader, std::string_view text) {
    InputStream input = InputStream::from_memory(std::string(text));
    input.decode_text();
    return static_cast<bool>(reader(input, profile, *this));
  }

  Profile profile;
  std::vector<Sample> samples;
};

std::string damaged(std::string text, std::mt19937& random) {
  for (unsigned edits = 1 + random() % 4; edits > 0 && !text.empty(); --edits) {
    const std::size_t at = random() % text.size();
    switch (random() % 4) {
      case 0: text[at] = static_cast<char>(random()); break;
      case 1: text[at] = text[random() % text.size()]; break;
      case 2: text.erase(at, random() % 24); break;
      default: text.insert(at, text.substr(random() % text.size(), random() % 24));
    }
  }
  return text;
}

std::string as_pprof(const CheckedProfile& source) {
  const std::string path = testing::TempDir() + "rootward-" + std::to_string(::getpid()) + ".pb.gz";
  Result<OutputFile> out = OutputFile::create(path);
  write_pprof(source.profile, std::span(source.samples).first(1), {}, *out);
  EXPECT_TRUE(out->commit());
  Result<InputStream> input = InputStream::open(path);
  ::unlink(path.c_str());
  return std::string(as_text(input->peek(1 << 20)));
}

TEST(InputStream, PeeksAndSkipsAgreeWithTheBytes) {
  std::mt19937 random(1);
  std::string bytes(3 << 20, 'x');
  for (std::size_t at = 4; at < bytes.size(); at += 1 + random() % 64)
    bytes[at] = static_cast<char>(random());
  InputStream input = InputStream::from_memory(bytes);
  for (std::size_t at = 0; at < bytes.size();) {
    ASSERT_EQ(input.position(), at);
    const std::size_t size = random() % (1 << random() % 20);
    ASSERT_EQ(as_text(input.peek(size)).substr(0, size), std::string_view(bytes).substr(at, size));
    const std::size_t skipped = random() % (1 << random() % 19);
    at += skipped;
    ASSERT_EQ(input.skip(skipped), at <= bytes.size());
  }
}

TEST(InputStream, Utf16BecomesUtf8) {
  const std::u16string_view wide =
      u"\xfeff"
      u"a\u00e9\u6f22\U0001f525\xd800\r\nlast";
  InputStream input = InputStream::from_memory({reinterpret_cast<const char*>(wide.data()), 2 * wide.size()});
  input.decode_text();
  LineReader lines(input);
  std::string_view line;
  ASSERT_TRUE(lines.next(line));
  EXPECT_EQ(line, "a\u00e9\u6f22\U0001f525\ufffd");
  ASSERT_TRUE(lines.next(line));
  EXPECT_EQ(line, "last");
  EXPECT_FALSE(lines.terminated());
  EXPECT_FALSE(lines.next(line));
}

TEST(Seconds, AreExactAfterYearsOfUptime) {
  EXPECT_EQ(parse_seconds("280753740.517811123"), 280753740'517811123U);
  EXPECT_EQ(parse_seconds("1.5"), 1'500'000'000U);
  for (const char* text : {"", ".5", "1.5s", "-1", "99999999999999999999"})
    EXPECT_FALSE(parse_seconds(text)) << text;
}

TEST(Script, KeepsTimeCpuAndTheLineOfEachFrame) {
  CheckedProfile read;
  ASSERT_TRUE(read.read(read_script, kScript));
  ASSERT_EQ(read.samples.size(), 2U);
  EXPECT_EQ(read.samples[0].time, 4'000'005'000U);
  EXPECT_EQ(read.samples[0].cpu, 3U);
  const FrameTable& frames = read.profile.frames;
  const auto lines = frames.lines(read.profile.stacks.frame(read.samples[0].stack));
  ASSERT_EQ(lines.size(), 2U);
  EXPECT_EQ(frames.string(lines[0].file), "f.c");
  EXPECT_EQ(lines[0].line, 3U);
  EXPECT_EQ(frames.frame(read.profile.stacks.frame(read.samples[1].stack)).address, 0x400123U);
  EXPECT_EQ(read.profile.properties["host"], "box");
}

TEST(Readers, DamagedTextYieldsOnlySoundSamples) {
  std::mt19937 random(2);
  for (int round = 0; round < 3000; ++round) {
    const std::string text = damaged(
        std::string(round % 3 == 0 ? "c;[truncated: budget];f_[j];g_[i] 2.5\nA:1;B:2 [3]\n" : kScript),
        random);
    EXPECT_FALSE(unknown_format("input", text).message.empty());
    EXPECT_TRUE(CheckedProfile().read(is_script(text) || !is_folded(text) ? read_script : read_folded, text));
  }
}

TEST(Readers, DamagedPprofYieldsOnlySoundSamples) {
  CheckedProfile source;
  ASSERT_TRUE(source.read(read_script, kScript));
  const std::string modern = as_pprof(source);
  std::string legacy;
  for (const u64 word : {0, 3, 0, 1000, 0, 2, 2, 0x1010, 0x1020, 0, 1, 0}) append_raw(legacy, word);
  legacy += "1000-2000 r-xp 0 00:00 1 /a\n0x1020 f (f.java:1)\n";
  ASSERT_TRUE(is_pprof(as_bytes(modern)) && is_legacy_pprof(as_bytes(legacy)));
  std::mt19937 random(3);
  std::size_t samples = 0;
  for (int round = 0; round < 3000; ++round) {
    const std::string bytes = damaged(round % 3 == 0 ? legacy : modern, random);
    CheckedProfile read;
    const bool is_legacy = !is_pprof(as_bytes(bytes)) && is_legacy_pprof(as_bytes(bytes));
    InputStream input = InputStream::from_memory(bytes);
    if ((is_legacy ? read_legacy_pprof : read_pprof)(input, read.profile, read))
      samples += read.samples.size();
  }
  EXPECT_GT(samples, 500U);
}

}  // namespace
}  // namespace rootward
