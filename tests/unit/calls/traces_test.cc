#include <gtest/gtest.h>
#include <sys/stat.h>

#include <random>

#include "calls/itrace.h"
#include "collectors/aux/aux_event.h"
#include "formats/branch_text/branch_line.h"
#include "hwtrace/aux_queue.h"
#include "hwtrace/lbr.h"
#include "os/output_file.h"

namespace rootward {
namespace {

TEST(Itrace, ReadsPerfsSpelling) {
  EXPECT_TRUE(calls::parse_itrace("")->calls);
  const calls::Itrace timed = *calls::parse_itrace("i10usg32e-os5");
  EXPECT_FALSE(timed.calls);
  EXPECT_EQ(timed.period, 10000U);
  EXPECT_EQ(timed.chain_depth, 32U);
  EXPECT_EQ(timed.skipped_samples, 5U);
  const calls::Itrace every = *calls::parse_itrace("cr,i0ns");
  EXPECT_TRUE(every.calls && every.period == 1 && every.unit == calls::Itrace::instructions);
  for (const char* wrong : {"i5s", "l", "?", "g99999999999999999999"})
    EXPECT_FALSE(calls::parse_itrace(wrong)) << wrong;
}

TEST(BranchText, AnyOfTheHeadersFieldsMayBeMissing) {
  const std::string branch = " call   1f f+0xf (/a) => 20 g+0x0 (/a)";
  const auto header = [&](const std::string& fields) {
    const std::string text = fields + branch;
    const branch_text::Line line = branch_text::parse_line(text).value();
    EXPECT_EQ(line.from, "1f f+0xf (/a)");
    return std::tuple(std::string(line.comm), line.pid, line.tid, line.cpu, line.time);
  };
  EXPECT_EQ(header("call 2 7/8 [003] 1.5: 1 branches:u:"), std::tuple("call 2", 7, 8, 3U, 1'500'000'000U));
  EXPECT_EQ(header("app 8 1 branches:"), std::tuple("app", -1, 8, kNoCpu, 0U));
  EXPECT_EQ(header("8 0.25:"), std::tuple("", -1, 8, kNoCpu, 250'000'000U));
  EXPECT_EQ(header(""), std::tuple("", -1, -1, kNoCpu, 0U));
}

TEST(BranchText, ASymbolMayHoldBlanksAndParentheses) {
  const auto location =
      branch_text::parse_location("7f10 f(int, char)::g+0x1c (/lib/a (deleted)) IPC: 1.0 (3/3)");
  EXPECT_EQ(location.address, 0x7f10U);
  EXPECT_EQ(location.symbol, "f(int, char)::g");
  EXPECT_EQ(location.offset, 0x1cU);
  EXPECT_EQ(location.module, "/lib/a (deleted)");
}

void add_aux_record(branches::AuxQueue& queue, u64 offset, std::string bytes) {
  bytes.resize((bytes.size() + 7) / 8 * 8);
  queue.records.push_back({.size = bytes.size(), .offset = offset, .held = bytes});
}

TEST(AuxQueue, JoinsRecordsWithoutTheirPaddingAndStopsAtLosses) {
  branches::AuxQueue queue;
  add_aux_record(queue, 0, "abc");
  add_aux_record(queue, 3, "defghijk");
  add_aux_record(queue, 11, "ring was");
  add_aux_record(queue, 500, "far away");
  queue.losses = {11};
  EXPECT_EQ(queue.take(true)->bytes, "abcdefghijk");
  EXPECT_TRUE(queue.take(true)->follows_gap);
  EXPECT_TRUE(queue.take(true)->follows_gap);
  EXPECT_FALSE(queue.take(true));
}

TEST(AuxQueue, WhatSnapshotsShareIsTakenOnce) {
  std::mt19937 random(1);
  std::string trace(4000, '\0');
  for (char& byte : trace) byte = static_cast<char>(random());
  branches::AuxQueue queue;
  queue.is_snapshots = true;
  for (const std::size_t start : {0, 400, 3000}) add_aux_record(queue, 0, trace.substr(start, 1000));
  EXPECT_EQ(queue.take(true)->bytes, trace.substr(0, 1400));
  EXPECT_TRUE(queue.take(true)->follows_gap);
}

TEST(LbrStacks, BorrowsOlderCallsOnlyFromTheSameSlotOfTheSameThread) {
  branches::LbrStacks stacks(4, true);
  const auto depth_of = [&](i32 tid, u64 newest_index, const std::vector<u64>& sites) {
    std::vector<perf::Branch> ring;
    ring.reserve(sites.size());
    for (const u64 site : sites) ring.push_back({site, site + 100});
    perf::SampleRecord record{{.tid = tid}, PERF_RECORD_MISC_USER};
    record.branches = ring;
    record.branch_hw_index = newest_index;
    RawSample raw;
    stacks.fill(record, raw);
    EXPECT_EQ((raw.sample.flags & Sample::joined) != 0, raw.user_chain.size() > sites.size() + 1);
    return raw.user_chain.size() - 1;
  };
  EXPECT_EQ(depth_of(1, 3, {3, 2, 1}), 3U);
  EXPECT_EQ(depth_of(1, 1, {5, 4, 3, 2}), 5U);
  EXPECT_EQ(depth_of(2, 3, {7, 6, 5, 4}), 4U);
  EXPECT_EQ(depth_of(1, 3, {7, 6, 5, 4}), 7U);
  EXPECT_EQ(depth_of(1, 1, {8, 7, 6, 5}), 4U);
}

TEST(AuxEvent, TakesItsBitsFromSysfs) {
  std::string devices = testing::TempDir() + "rootward-pmu-XXXXXX";
  ASSERT_NE(mkdtemp(devices.data()), nullptr);
  EXPECT_NE(parse_aux_event("intel_pt//u", devices).error().remedy.find("calls -f"), std::string::npos);
  std::vector<std::string> made = {devices};
  for (const char* folder : {"", "/format", "/caps"})
    mkdir(made.emplace_back(devices + "/intel_pt" + folder).c_str(), 0700);
  const std::pair<const char*, const char*> files[] = {{"type", "8"},
                                                       {"tsc_art_ratio", "168:2"},
                                                       {"caps/mtc", "1"},
                                                       {"caps/mtc_periods", "249"},
                                                       {"format/pt", "config:0"},
                                                       {"format/cyc", "config:1"},
                                                       {"format/mtc", "config:9"},
                                                       {"format/tsc", "config:10"},
                                                       {"format/branch", "config:13"},
                                                       {"format/mtc_period", "config:14-17"}};
  for (const auto& [name, content] : files) {
    Result<OutputFile> out = OutputFile::create(made.emplace_back(devices + "/intel_pt/" + name));
    out->write(std::string(content) + "\n");
    ASSERT_TRUE(out->commit());
  }
  const AuxEvent plain = *parse_aux_event("intel_pt//u", devices);
  EXPECT_EQ(plain.attribute.config, 0xe601U);
  EXPECT_EQ(plain.info[perf::kPtMtcPeriodBits], 0x3c000U);
  EXPECT_EQ(plain.info[perf::kPtTscTicks], 168U);
  EXPECT_EQ(parse_aux_event("intel_pt/cyc,mtc_period=0/u", devices)->attribute.config, 0x2603U);
  for (const char* wrong :
       {"intel_pt//k", "intel_pt/", "intel_pt", "intel_pt/fast/u", "intel_pt/mtc_period=16/u"})
    EXPECT_TRUE(parse_aux_event(wrong, devices).error().is_usage) << wrong;
  for (; !made.empty(); made.pop_back()) std::remove(made.back().c_str());
}

}  // namespace
}  // namespace rootward
