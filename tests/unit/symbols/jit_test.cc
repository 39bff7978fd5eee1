#include <gtest/gtest.h>

#include <random>

#include "os/file.h"
#include "symbols/jit/log_formats.h"

namespace rootward::jit {
namespace {

std::string name_at(CodeLog& log, u64 address) {
  const auto index = log.find(address);
  return index ? std::string(log.strings[log[*index].name]) : "none";
}

TEST(PerfMap, SkipsDamagedLinesAndWaitsForAnUnfinishedOne) {
  const std::string whole =
      "1000 10 first one\r\nnonsense\n\n0x2000 0x10 second\n3000 zz bad\n4000 10\n"
      "ffffffffffffff00 1000 wraps\n5000 fffffffffffff huge\n";
  CodeLog log;
  EXPECT_EQ(parse_perf_map(whole + "6000 10 cu", 0, log), whole.size());
  EXPECT_EQ(log.size(), 2U);
  EXPECT_EQ(name_at(log, 0x100f), "first one");
  EXPECT_EQ(name_at(log, 0x1010), "none");
  EXPECT_EQ(name_at(log, 0x2000), "second");
}

TEST(PerfMap, WithoutTimesTheSamplesTellHowFarItHasGot) {
  CodeLog log;
  parse_perf_map("1000 10 old\n1000 10 new\n2000 10 later\n", Code::kUnknownTime, log);
  log.advance_to(5);
  EXPECT_EQ(name_at(log, 0x1000), "old");
  EXPECT_TRUE(log.has_rival(0x1000, 0, 0));
  EXPECT_FALSE(log.has_rival(0x1000, 1, 1));
  EXPECT_EQ(name_at(log, 0x2000), "later");
  EXPECT_EQ(name_at(log, 0x1000), "new");
}

TEST(CodeLog, AgreesWithASearchOfEveryEntry) {
  std::mt19937 random(1);
  CodeLog log;
  for (u64 time = 0; time < 300; ++time)
    log.add({random() % 100'000, 1 + random() % (time % 9 ? 900 : 50'000), time});
  for (u64 time = 0; time < 300; ++time) {
    log.advance_to(time);
    const u64 address = random() % 100'000;
    std::optional<u32> expected;
    for (u32 index = 0; index < log.size(); ++index)
      if (address - log[index].start < log[index].size && (index <= time || !expected)) expected = index;
    ASSERT_EQ(log.find(address), expected);
  }
}

template <class... Fields>
std::string packed(const Fields&... fields) {
  std::string bytes;
  (append_raw(bytes, fields), ...);
  return bytes;
}

std::string dump_record(u32 type, u64 time, const std::string& body) {
  return packed(type, static_cast<u32>(16 + body.size()), time) + body;
}

std::string sample_dump() {
  constexpr u64 kIds = 0;
  constexpr u64 kStart = 0x1000;
  return packed(0x4a695444, 1, 40, 62, 0, 0, u64{0}, u64{0}) +
         dump_record(2, 10, packed(kStart, u64{2}, kStart, 7, 0, "a.js", kStart + 8, 9, 0, "\xff")) +
         dump_record(0, 10, packed(kIds, kStart, kStart, u64{16}, u64{1}, "old", "its code")) +
         dump_record(99, 15, "unknown") +
         dump_record(1, 20, packed(kIds, u64{0x2000}, kStart, u64{0x2000}, u64{16}, u64{1})) +
         dump_record(0, 30, packed(kIds, kStart, kStart, u64{16}, u64{2}, "new"));
}

TEST(Jitdump, FollowsMovesAndReuseHoweverItArrives) {
  CodeLog log;
  JitdumpParser parser;
  std::string unparsed;
  for (const char byte : sample_dump()) {
    unparsed += byte;
    unparsed.erase(0, parser.parse(as_bytes(unparsed), log));
  }
  log.advance_to(29);
  EXPECT_EQ(name_at(log, 0x1000), "old");
  log.advance_to(30);
  EXPECT_EQ(name_at(log, 0x1000), "new");
  EXPECT_EQ(name_at(log, 0x2000), "old");
  const CodeLine* line = log.line_at(log[*log.find(0x2009)], 0x2009);
  ASSERT_NE(line, nullptr);
  EXPECT_EQ(log.strings[line->file], "a.js");
  EXPECT_EQ(line->line, 9U);
}

TEST(Jitdump, NeverUsesMoreThanItIsGivenHoweverItIsDamaged) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string dump = sample_dump();
    for (int count = 0; count < 3; ++count) dump[random() % dump.size()] = static_cast<char>(random());
    CodeLog log;
    ASSERT_LE(JitdumpParser().parse(as_bytes(dump), log), dump.size());
    if (const auto index = log.find(0x1008)) log.line_at(log[*index], 0x1008);
  }
}

TEST(Jitdump, ReadsRealFilesEvenIfCutOff) {
  for (const auto& [name, loads] :
       {std::pair("ddprof-dotnet-partial", 8424U), std::pair("ddprof-julia", 13U)}) {
    const auto dump = read_file(std::string("../shared/corpus/jit/") + name + ".dump");
    if (!dump) GTEST_SKIP() << "../shared/corpus is missing";
    CodeLog log;
    JitdumpParser().parse(as_bytes(*dump), log);
    EXPECT_EQ(log.size(), loads);
  }
}

}  // namespace
}  // namespace rootward::jit
