#include "formats/perf/records.h"

#include <gtest/gtest.h>

#include "formats/perf/call_chain.h"
#include "formats/perf/encode.h"

namespace rootward::perf {
namespace {

using Words = std::vector<u64>;

Words copy_of(std::span<const u64> words) { return {words.begin(), words.end()}; }

// Writes integers in either byte order, independently of the encoder.
struct Packer {
  template <class T>
  Packer& put(T value) {
    for (std::size_t i = 0; i < sizeof(T); ++i)
      bytes += static_cast<char>(static_cast<u64>(value) >> 8 * (big_endian ? sizeof(T) - 1 - i : i));
    return *this;
  }
  Packer& words(const Words& values) {
    for (const u64 value : values) put(value);
    return *this;
  }

  bool big_endian = false;
  std::string bytes{};
};

std::string sample_with_every_field(bool big_endian) {
  Packer out{big_endian};
  out.put<u32>(PERF_RECORD_SAMPLE).put<u16>(PERF_RECORD_MISC_USER).put<u16>(0);
  out.words({7, 0x1000})
      .put<i32>(11)
      .put<i32>(12)
      .words({999, 0xadd, 7, 8})
      .put<u32>(3)
      .put<u32>(0)
      .put<u64>(50);
  out.words({2, 100, 90, /* counters */ 21, 7, 0, 22, 9, 0});
  out.words({2, 0x1000, 0x2000});
  out.put<u32>(4).bytes += "raw!";
  // Mispredicted, after 5 cycles.
  out.words({1, 31, 0xa, 0xb, big_endian ? u64{1} << 63 | u64{5} << 44 : 1 | 5 << 4, /* counters */ 0});
  out.words({PERF_SAMPLE_REGS_ABI_64, 61, 62});
  out.put<u64>(16).bytes += "stack---padding-";
  out.words({5, /* weight */ 71, 72, 73, PERF_SAMPLE_REGS_ABI_32, 63, /* physical */ 74, 75, 76, 77, 8});
  return out.bytes + "auxbytes";
}

TEST(PerfSample, EveryFieldIsReadInEitherByteOrderAndAtAnyAlignment) {
  for (const bool big_endian : {false, true}) {
    for (const std::size_t shift : {0, 3}) {
      const Attribute attribute{.sample_type = PERF_SAMPLE_WEIGHT_STRUCT - 1,
                                .read_format = 0x1f,
                                .branch_sample_type = PERF_SAMPLE_BRANCH_HW_INDEX | 1 << 19,
                                .sample_regs_user = 0b101,
                                .sample_regs_intr = 0b10,
                                .swapped = big_endian};
      const std::string bytes = std::string(shift, ' ') + sample_with_every_field(big_endian);
      SampleRecord sample;
      ASSERT_EQ(parse_sample(attribute, as_bytes(bytes).subspan(shift), sample), SampleVerdict::intact);
      EXPECT_EQ((Words{sample.cpu_mode(), sample.id, sample.ip, u64(sample.pid), u64(sample.tid), sample.time,
                       sample.address, sample.stream_id, sample.cpu, sample.period}),
                (Words{PERF_RECORD_MISC_USER, 7, 0x1000, 11, 12, 999, 0xadd, 8, 3, 50}));
      ASSERT_EQ(sample.counters.size(), 2U);
      EXPECT_EQ((Words{sample.counters[1].value, sample.counters[1].id}), (Words{22, 9}));
      EXPECT_EQ(copy_of(sample.chain), (Words{0x1000, 0x2000}));
      ASSERT_EQ(sample.branches.size(), 1U);
      EXPECT_EQ((Words{sample.branch_hw_index, sample.branches[0].from, sample.branches[0].to,
                       sample.branches[0].flags}),
                (Words{31, 0xa, 0xb, 1 | 5 << 4}));
      EXPECT_EQ(copy_of(sample.user_registers.values), (Words{61, 62}));
      EXPECT_EQ(copy_of(sample.interrupt_registers.values), Words{63});
      EXPECT_EQ(
          std::string(as_text(sample.raw)).append(as_text(sample.user_stack)).append(as_text(sample.aux)),
          "raw!stackauxbytes");
      EXPECT_EQ((Words{sample.weight, sample.data_source, sample.transaction, sample.physical_address,
                       sample.cgroup, sample.data_page_size, sample.code_page_size}),
                (Words{71, 72, 73, 74, 75, 76, 77}));
    }
  }
}

TEST(PerfSample, AChainLongerThanItsRecordIsCorrupt) {
  const Attribute attribute{.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN};
  SampleRecord sample;
  for (const u64 count : {u64{3}, u64{1} << 61, ~u64{0}}) {
    EXPECT_EQ(parse_sample(attribute, as_bytes(Packer{}.words({0, 0x1000, count, 1, 2}).bytes), sample),
              SampleVerdict::corrupt_chain);
    EXPECT_EQ(sample.ip, 0x1000U);
    EXPECT_TRUE(sample.chain.empty());
  }
  EXPECT_EQ(parse_sample(attribute, as_bytes(Packer{}.words({0}).bytes), sample), SampleVerdict::unusable);
}

TEST(PerfAttribute, ABigEndianOneHasItsFlagsFromTheTop) {
  Packer out{true};
  out.put<u32>(PERF_TYPE_HW_CACHE)
      .put<u32>(64)
      .words({0x10102, 4000, 7, 0, u64{1} << (63 - Attribute::freq), 0, 0});
  const Attribute attribute = parse_attribute(as_bytes(out.bytes), true);
  EXPECT_EQ(attribute.flags, u64{1} << Attribute::freq);
  EXPECT_EQ(attribute.sample_max_stack, 0);
  EXPECT_EQ(default_event_name(attribute), "LLC-store-misses");
}

TEST(PerfAttribute, AgreesWithTheKernelsHeader) {
  perf_event_attr attr{};
  attr.exclude_callchain_user = attr.build_id = attr.sample_id_all = 1;
  attr.sample_max_stack = 300;
  attr.sample_stack_user = 8192;
  Attribute wanted{.sample_stack_user = 8192, .sample_max_stack = 300};
  for (const auto flag : {Attribute::exclude_callchain_user, Attribute::build_id, Attribute::sample_id_all})
    wanted.set(flag);
  attr.size = PERF_ATTR_SIZE_VER5;
  EXPECT_EQ(encode_attribute(wanted), std::string(reinterpret_cast<const char*>(&attr), attr.size));
  EXPECT_EQ(encode_attribute(attribute_of(attr)), encode_attribute(wanted));
}

constexpr u64 kKernel = PERF_CONTEXT_KERNEL;
constexpr u64 kUser = PERF_CONTEXT_USER;

TEST(CallChain, IsSplitAtItsMarkersAndBothHalvesCountAgainstTheLimit) {
  const Words words = {kKernel, 1, 2, kUser, 3, 4, 5};
  const CallChain chain = split_chain(words, PERF_RECORD_MISC_KERNEL);
  EXPECT_EQ(copy_of(chain.kernel), (Words{1, 2}));
  EXPECT_EQ(copy_of(chain.user), (Words{3, 4, 5}));
  EXPECT_TRUE(chain.filled(5));
  EXPECT_FALSE(chain.filled(6));
}

TEST(CallChain, GarbageThatLooksLikeAMarkerEndsTheUserHalf) {
  const Words words = {kUser, 3, 4, kKernel, 9, ~u64{0}};
  const CallChain chain = split_chain(words, PERF_RECORD_MISC_USER);
  EXPECT_FALSE(chain.corrupt);
  EXPECT_TRUE(chain.kernel.empty());
  EXPECT_EQ(copy_of(chain.user), (Words{3, 4}));
}

TEST(CallChain, AnUnknownMarkerElsewhereIsCorruption) {
  EXPECT_TRUE(split_chain(Words{kKernel, 1, ~u64{6}, 2}, PERF_RECORD_MISC_KERNEL).corrupt);
}

}  // namespace
}  // namespace rootward::perf
