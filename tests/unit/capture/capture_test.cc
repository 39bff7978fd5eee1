#include <gtest/gtest.h>

#include <cerrno>
#include <random>

#include "base/text.h"
#include "capture/event_spec.h"
#include "capture/live_record.h"
#include "os/open_failure.h"
#include "process/address_space.h"

namespace rootward {
namespace {

TEST(EventSpec, SplitsOutsideTerms) {
  EXPECT_EQ(
      split_events("cycles/period=9,max-stack=5/u,mem:0x10/8:w,uprobe:/bin/ls:main"),
      (std::vector<std::string>{"cycles/period=9,max-stack=5/u", "mem:0x10/8:w", "uprobe:/bin/ls:main"}));
}

TEST(EventSpec, ReadsPerfsSpellings) {
  const Result<EventSpec> cycles = parse_event("cycles/freq=9,max-stack=5/upp");
  EXPECT_TRUE(cycles->attribute.freq && cycles->attribute.exclude_kernel &&
              cycles->attribute.precise_ip == 2);
  EXPECT_EQ(cycles->max_stack, 5U);
  EXPECT_EQ(parse_event("LLC-store-misses")->attribute.config, PERF_COUNT_HW_CACHE_LL |
                                                                   PERF_COUNT_HW_CACHE_OP_WRITE << 8 |
                                                                   PERF_COUNT_HW_CACHE_RESULT_MISS << 16);
  EXPECT_EQ(parse_event("ref-cycles")->attribute.config, PERF_COUNT_HW_REF_CPU_CYCLES);
  EXPECT_EQ(parse_event("major-faults")->attribute.config, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
  EXPECT_EQ(parse_event("r1a8")->attribute.config, 0x1a8U);
  EXPECT_FALSE(is_sampled_event("read"));
  EXPECT_FALSE(parse_event("mem:"));
}

TEST(OpenFailure, ARefusalNamesTheRealObstacle) {
  KernelSettings kernel;
  OpenFailure failure{EACCES, {}, {.pid = 5}, "cpu-clock"};
  EXPECT_NE(explain_open_failure(failure, kernel).remedy.find("paranoid=1"), std::string::npos);
  failure.attribute.exclude_kernel = 1;
  EXPECT_NE(explain_open_failure(failure, kernel).message.find("another user"), std::string::npos);
}

TEST(OpenFailure, AXenGuestIsToldWhatItsHostNeeds) {
  const KernelSettings kernel{.in_guest = true, .hypervisor = "Xen"};
  EXPECT_NE(explain_open_failure({ENOENT}, kernel).remedy.find("vpmu=bts"), std::string::npos);
}

TEST(KernelSettings, ChainMemoryEndsAt4MiB) { EXPECT_EQ(KernelSettings().deepest_allocatable(), 131063U); }

TEST(KernelSettings, ComparesReleasesByNumber) {
  const KernelSettings kernel{.release = "5.10.0-33-amd64"};
  EXPECT_TRUE(kernel.is_at_least(5, 9));
  EXPECT_FALSE(kernel.is_at_least(5, 19));
  EXPECT_FALSE(kernel.is_at_least(6, 0));
}

TEST(RecordQueue, TakesAllOfALargeRing) {
  RecordQueue queue;
  std::unique_ptr<LiveRecord> record = live_record(TaskEvent{});
  record->bytes = 1 << 30;
  queue.add(std::move(record));
  EXPECT_FALSE(queue.has_room());
  queue.make_room_for_ring(1 << 30);
  EXPECT_TRUE(queue.has_room());
}

TEST(RecordQueue, ReleasesInTimeOrderAndHoldsTheNewest) {
  RecordQueue queue;
  for (const u64 time : {30, 10, 50, 20}) queue.add(live_record(TaskEvent{.time = time}));
  const auto take = [&] {
    LiveRecords records;
    queue.take(records);
    std::string times;
    for (const auto& record : records) times += std::to_string(record->time) + " ";
    return times;
  };
  queue.release_up_to(30);
  EXPECT_EQ(take(), "10 20 30 ");
  queue.add(live_record(TaskEvent{.time = 40}));
  queue.close();
  EXPECT_EQ(take(), "40 50 ");
}

TEST(AddressSpace, AgreesWithAMapOfEveryAddress) {
  std::mt19937 random(1);
  AddressSpace<int> space;
  std::vector<int> owners(80);
  for (int mapping = 1; mapping < 300; ++mapping) {
    const u64 start = random() % 60;
    const u64 end = start + random() % 12;
    const bool overlaps = std::any_of(&owners[start], &owners[end], [](int owner) { return owner != 0; });
    ASSERT_EQ(space.map(start, end, mapping), overlaps);
    std::fill(&owners[start], &owners[end], mapping);
    for (u64 address = 0; address < owners.size(); ++address)
      ASSERT_EQ(space.find(address) != nullptr ? space.find(address)->content : 0, owners[address]);
  }
}

TEST(Text, AShareIsNeverRoundedToAllOrNothing) {
  EXPECT_EQ(format_share(999999, 1000000), "99.99%");
  EXPECT_EQ(format_share(1, 1000000), "<0.01%");
}

TEST(Text, NamesCannotControlATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\xc2\x9b\xff\xc3\xa9"), "a\\x1b[2J\\xc2\\x9b\\xff\xc3\xa9");
}

}  // namespace
}  // namespace rootward
