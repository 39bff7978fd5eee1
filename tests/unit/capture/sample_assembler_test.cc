#include "capture/sample_assembler.h"

#include <gtest/gtest.h>

#include "capture/bpf_ring.h"
#include "capture/paired_hits.h"
#include "unwind/memory.h"

namespace rootward {
namespace {

constexpr u64 kStack = 0x10000;
constexpr u64 kSlots = 32;

class AssemblerTest : public testing::Test {
 protected:
  void send_pages(u32 type, u32 tid, u64 time, u32 cpu, u16 slot, u16 count, u64 page = 0, char fill = 0) {
    std::string record;
    append_raw(record, rw_pages{{type, tid, time}, kStack + page * RW_PAGE, cpu, slot, count});
    if (type == RW_NEW_PAGE) record.append(RW_PAGE, fill);
    EXPECT_FALSE(assembler_.add(as_bytes(record)));
  }

  std::unique_ptr<CopiedSample> finish(u32 tid, u64 time, u32 pieces) {
    const rw_sample header{.piece = {RW_SAMPLE, tid, time}, .flags = RW_HAS_USER_SIDE, .pieces = pieces};
    EXPECT_TRUE(assembler_.add({reinterpret_cast<const u8*>(&header), sizeof header}));
    return assembler_.finish(header);
  }

  // A letter for each page; '0' for zeros.
  static std::string pages_of(CopiedSample& sample) {
    const Memory memory(sample.linked().capture->segments);
    std::string letters;
    for (char letter = 0; memory.read(kStack + letters.size() * RW_PAGE, letter);)
      letters += letter != 0 ? letter : '0';
    return letters;
  }

  SampleAssembler assembler_{kSlots, RW_MOST_KERNEL_FRAMES};
};

TEST_F(AssemblerTest, EachCpusMirrorSuppliesThePagesThatAreNotSent) {
  send_pages(RW_NEW_PAGE, 1, 10, 0, kSlots - 1, 1, 0, 'a');
  send_pages(RW_NEW_PAGE, 1, 10, 0, 0, 1, 1, 'b');
  const auto first = finish(1, 10, 2);
  send_pages(RW_NEW_PAGE, 2, 20, 9, kSlots - 1, 1, 0, 'x');
  const auto other = finish(2, 20, 1);
  send_pages(RW_SAME_PAGES, 1, 30, 0, kSlots - 1, 3);
  const auto same = finish(1, 30, 1);
  send_pages(RW_NEW_PAGE, 1, 40, 0, kSlots - 1, 1, 0, 'c');
  send_pages(RW_SAME_PAGES, 1, 40, 0, 0, 1, 1);
  const auto changed = finish(1, 40, 2);
  EXPECT_EQ(pages_of(*first), "ab");
  EXPECT_EQ(pages_of(*other), "x");
  EXPECT_EQ(pages_of(*same), "ab0");
  EXPECT_EQ(pages_of(*changed), "cb");
}

TEST_F(AssemblerTest, APageOfALostSampleStillReachesTheMirror) {
  send_pages(RW_NEW_PAGE, 1, 10, 0, 2, 1, 0, 'a');
  send_pages(RW_SAME_PAGES, 1, 20, 0, 2, 1);
  EXPECT_EQ(pages_of(*finish(1, 20, 1)), "a");
  EXPECT_EQ(finish(1, 10, 2), nullptr);
}

TEST_F(AssemblerTest, CorrectingASharedPageChangesOneSampleAlone) {
  send_pages(RW_NEW_PAGE, 1, 10, 0, 0, 1, 0, 'a');
  const auto corrected = finish(1, 10, 1);
  *corrected->memory_at(kStack, 1) = 'z';
  send_pages(RW_SAME_PAGES, 1, 20, 0, 0, 1);
  EXPECT_EQ(pages_of(*finish(1, 20, 1)), "a");
  EXPECT_EQ(pages_of(*corrected), "z");
}

TEST_F(AssemblerTest, AnyNumberOfSamplesMayBeInFlight) {
  constexpr u32 kThreads = 5000;
  for (u32 tid = 1; tid <= kThreads; ++tid) send_pages(RW_NEW_PAGE, tid, tid, 0, 0, 1, 0, 'a' + tid % 26);
  for (u32 tid = 1; tid <= kThreads; ++tid)
    ASSERT_EQ(pages_of(*finish(tid, tid, 1)), std::string(1, 'a' + tid % 26));
}

TEST(Rings, EightCpusShareOneThatHoldsTwoOfTheLargestStacks) {
  EXPECT_EQ(size_buffers(8, 0, 8 << 20).ring_count, 1U);
  EXPECT_EQ(size_buffers(9, 0, 8 << 20).ring_count, 2U);
  const rw_config large = size_buffers(192, 64 << 20, 8 << 20);
  EXPECT_EQ(large.ring_count, 24U);
  EXPECT_EQ(large.ring_bytes, 16U << 20);
  EXPECT_LE(large.mirror_slots * RW_PAGE * 192, 64U << 20);
  EXPECT_EQ(size_buffers(16, 0, 100 << 20).ring_bytes, 256U << 20);
  EXPECT_EQ(size_buffers(16, 1 << 30, 8 << 20).ring_bytes, 512U << 20);
}

TEST(PairedHits, AnEndIsDroppedOnlyWithItsStartInWhicheverRingThatWas) {
  RecordQueue queue;
  PairedHits pairs("");
  const auto admits = [&](PairedHits::Part part, u64 time) {
    return pairs.admits({0, 7, time}, part, queue);
  };
  pairs.begin_round(queue);
  queue.defer(
      0, [] {}, 1 << 30);
  EXPECT_TRUE(admits(PairedHits::start, 10));
  pairs.begin_round(queue);
  EXPECT_FALSE(admits(PairedHits::start, 30));
  EXPECT_TRUE(admits(PairedHits::end, 20));
  EXPECT_FALSE(admits(PairedHits::end, 40));
}

}  // namespace
}  // namespace rootward
