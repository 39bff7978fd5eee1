#include <random>

#include "hotspot/small_jvm.h"
#include "runtimes/hotspot/heap.h"

namespace rootward::hotspot {
namespace {

using namespace std::string_literals;

class SmallHeap : public testing::Test {
 protected:
  java_plan plan_{};
  std::map<u64, u64> words_;
  const Heap heap_{plan_, [this](u64 address) { return words_[address]; }};
};

TEST_F(SmallHeap, ANarrowReferenceIsHalfAWordButARootIsWhole) {
  plan_ = {.narrow_base = 0x7000'0000'0000, .references = JAVA_NARROW, .narrow_shift = 3};
  words_[0x100] = 0xf000'0002'0000'0000;
  EXPECT_EQ(heap_.reference(0x100), 0U);
  EXPECT_EQ(heap_.reference(0x104), 0x7007'8000'0010U);
  EXPECT_EQ(heap_.root(0x100), 0xf000'0002'0000'0000);
}

TEST_F(SmallHeap, AnObjectThatShenandoahHasCopiedLeadsToItsCopy) {
  plan_.has_forwarding_headers = 1;
  words_ = {{0x100, 0x2000}, {0x108, 0x3000}, {0x2000, 0x5003}, {0x3000, 0x5002}};
  EXPECT_EQ(heap_.reference(0x100), 0x5000U);
  EXPECT_EQ(heap_.reference(0x108), 0x3000U);
}

TEST_F(SmallHeap, ZgcsColourTellsWhichGenerationMayHaveMovedAnObject) {
  constexpr u64 kBase = u64{1} << 42;
  constexpr u64 kObject = kBase + (1 << 21) + 0x40;
  plan_ = {.z_colour_at = 0x200,
           .z_offset_mask = kBase - 1,
           .z_tables = {0x1000, 0x2000},
           .z_alignment = 8,
           .z_length = 16,
           .z_entries = 24,
           .references = JAVA_Z_GENERATIONS,
           .z_granule_shift = 21};
  const auto coloured = [](u64 address, unsigned epoch) {
    return kHostArch == Arch::aarch64 ? address << 16 | (0xf000 ^ 0x1000 << epoch)
                                      : address << (13 + epoch) | 0x1000 << epoch;
  };
  const auto move = [&](u64 table, u64 page, u64 index, u64 to) {
    const u64 entry = index << 46 | to << 1 | 1;
    words_.insert({{table + 8, page}, {page, 1 << 21}, {page + 8, 3}, {page + 16, 2}});
    words_[page + 24] = words_[page + 32] = entry;
  };
  const auto follow = [&](unsigned epoch) {
    words_[0x100] = coloured(kObject, epoch);
    return heap_.reference(0x100);
  };
  words_[0x200] = coloured(0, 0);
  move(0x1000, 0x3000, 8, 0x111000);
  move(0x2000, 0x4000, 8, 0x222000);
  EXPECT_EQ(follow(0), kObject);
  EXPECT_EQ(follow(1), kBase + 0x111000);
  EXPECT_EQ(follow(2), kBase + 0x222000);
  EXPECT_EQ(follow(3), kBase + 0x111000);

  move(0x1000, 0x3000, 9, 0x111000);
  EXPECT_EQ(follow(1), 0U) << "a table that has no end";
  words_[0x3000 + 24] = words_[0x3000 + 32] = 0;
  EXPECT_EQ(follow(1), kObject) << "an object that is yet to be moved";
}

TEST_F(SmallHeap, AChainOfChunksEndsAtAnotherClassOrAtItsBound) {
  plan_ = {.chunk_class = 7,
           .chunk_parent = 8,
           .chunk_size = 16,
           .chunk_sp = 20,
           .chunk_arguments = 24,
           .chunk_stack = 32};
  words_ = {{0x100, 7}, {0x108, 0x100}, {0x110, pair_key(4, 10)}, {0x118, 2}};
  std::vector<java_chunk> chunks;
  heap_.list_chunks(0x100, 5, chunks);
  ASSERT_EQ(chunks.size(), 5U);
  EXPECT_EQ(chunks[0].start, 0x130U);
  EXPECT_EQ(chunks[0].end, 0x160U);
  words_[0x100] = 6;
  heap_.list_chunks(0x100, 5, chunks);
  EXPECT_EQ(chunks.size(), 5U);
}

// A thread that has just returned to the barrier. Its chunk has one frame of `enter`.
class ThawingJvm : public SmallJvm {
 protected:
  static constexpr u64 kCollector = kStack + 0x1000;
  static constexpr u64 kChunk = kStack + 0x2000;

  ThawingJvm() : SmallJvm("\xff\xd6\xc3", 2) {
    const std::string barrier = "\x49\x8b\xa7\x38\x05\x00\x00\xc3"s;  // mov rsp, [r15+0x538]; ret
    barrier_ = put_blob(2, "StubRoutines (continuation stubs)", "\xc3" + barrier + barrier) + 1;

    const u64 wrapper = put_blob(3, "native nmethod", "\xc3");
    objects_.enter_special = words({const_method("Continuation", "enterSpecial"), wrapper});
    objects_.compiled_entry = 8;
    jvm_.put<u32>(wrapper - kCodeOffset + 12, 4);
    jvm_.put(wrapper - kCodeOffset + 40, objects_.enter_special);

    // It has one safepoint, behind its call.
    const u64 code = put_compiled("enter", 1, "\xe8\x00\x00\x00\x00\xc3"s);
    const u64 blob = code - kCodeOffset;
    objects_.enter = Target(jvm_).value(blob + 40);
    jvm_.put<u32>(blob + 96, 0x80);
    jvm_.put(blob + 0x80, objects_.enter);
    jvm_.put(blob + 88, blob + 0x88);
    jvm_.put_bytes(blob + 0x88, "\0\0\1\1\1\0\0"s);
    jvm_.put<u32>(blob + 84, 0x90);
    jvm_.put(blob + 0x90, pair_key(1, 5));
    jvm_.put<u32>(blob + 100, 0x98);
    chunk_[1] = code + 5;
    objects_.plan = {.collector = kCollector, .collections = 8};
  }

  std::string walk() {
    const auto walker = make_x86_64_walker(layout_, jvm_);
    walker->set_objects(objects_);
    const std::array<u64, 8> stack{0, 0, kStack + 48, kHeap + 8 + kCodeOffset + 2, 0, 0, 0, 0xc0de};
    const auto bytes = [](const auto& words) {
      return Bytes(reinterpret_cast<const u8*>(&words), sizeof words);
    };
    const std::array<Segment, 3> copy{
        {{kStack, bytes(stack)}, {kChunk, bytes(chunk_)}, {kCollector, bytes(collector_)}}};
    Cursor cursor{.exact = false};
    cursor.registers.pc = barrier_;
    cursor.registers.set(x86_64::rsp, kStack);
    walker->begin({.segments = copy, .payload = bytes(payload_)});
    std::vector<FrameId> frames;
    const Step step = walker->walk(cursor, Memory(copy), monotonic_now(), frames);
    std::string text;
    for (const FrameId frame : frames) text += jvm_.frames[frame].lines[0].function + ' ';
    return text + (step.kind == Step::moved && cursor.registers.pc == 0xc0de ? "C" : "lost");
  }

  ObjectLayout objects_;
  u64 barrier_ = 0;
  std::array<u64, 6> chunk_{};
  std::array<u64, 2> collector_{0, 3};
  struct {
    java_mount mount{kStack, 3};
    java_chunk frames{kChunk, kChunk + 48};
  } payload_;
};

TEST_F(ThawingJvm, FrozenFramesLieBetweenTheBarrierAndTheCarrier) {
  EXPECT_EQ(walk(), "app.Main.enter Continuation.enterSpecial call_stub C");
}

TEST_F(ThawingJvm, ACollectionDuringTheCopyVoidsIt) {
  collector_ = {0, 4};
  EXPECT_EQ(walk(), "lost");
  collector_ = {1, 3};
  EXPECT_EQ(walk(), "lost");
}

TEST_F(ThawingJvm, ChunksMustEndWithAContinuationsFirstFrame) {
  ++objects_.enter;
  EXPECT_EQ(walk(), "lost");
}

TEST_F(ThawingJvm, AFrameMustEndWhereItsChunkDoes) {
  for (const u64 size : {40, 72}) {
    payload_.frames.end = kChunk + size;
    EXPECT_EQ(walk(), "lost") << size;
  }
}

TEST_F(ThawingJvm, TheEntryMustLieAboveTheBarrier) {
  payload_.mount.entry = kStack - 16;
  EXPECT_EQ(walk(), "lost");
}

TEST_F(ThawingJvm, DamagedChunksGiveShortWalks) {
  const u64 site = chunk_[1];
  std::mt19937_64 random(7);
  for (int round = 0; round < 2000; ++round) {
    for (u64& word : chunk_) word = std::array{site, barrier_, random() % 8, random()}[random() % 4];
    payload_.frames = {kChunk + random() % 3 * 8, random() % 2 == 0 ? random() : kChunk + random() % 64};
    EXPECT_LT(walk().size(), 100U);
  }
}

}  // namespace
}  // namespace rootward::hotspot
