// Damage of any size, anywhere: what is read is true or says that it is damaged.
#include <gtest/gtest.h>

#include <random>

#include "formats/recording/chunk.h"
#include "formats/recording/encoder.h"
#include "formats/recording/recording.h"

namespace rootward {
namespace {

using recording::ChunkKind;
using Names = std::vector<std::string>;

constexpr u64 kRounds = 8;
constexpr u64 kSamplesInRound = 12;

// A sample in words. Its time is its number.
struct Told {
  Told(const Profile& profile, const Sample& sample)
      : who{profile.threads[sample.thread].comm, profile.events[sample.event].name}, end(sample.end) {
    for (StackId node = sample.stack; node != kEmptyStack; node = profile.stacks.parent(node)) {
      const SourceLine& line = profile.frames.lines(profile.stacks.frame(node))[0];
      leaf_first.emplace_back(Names{std::string(profile.frames.function_name(line.function)),
                                    std::string(profile.frames.module_path(line.function)),
                                    std::string(profile.frames.string(line.file))});
    }
  }
  bool operator==(const Told&) const = default;

  Names who;
  StackEnd end;
  std::vector<Names> leaf_first;
};

struct Piece {
  ChunkKind kind;
  u64 round;
  std::size_t start;
  std::size_t end;
};

// Each round's first sample is new in every part. The others share with earlier rounds.
struct Original {
  explicit Original(unsigned seed, bool has_sizes = true) {
    std::mt19937 random(seed);
    Profile profile;
    recording::BatchEncoder batches;
    recording::FileEncoder encoder;
    for (u64 round = 0; round < kRounds; ++round) {
      for (u64 index = 0; index < kSamplesInRound; ++index) {
        const auto name = [&](const char* kind) {
          return kind + std::to_string(seed) + "." + std::to_string(index == 0 ? round + 100 : random() % 20);
        };
        const FrameId frame =
            index % 3 == 2
                ? random() % profile.frames.frame_count()
                : profile.frames.add_frame({{{name("f"), name("file")}}, FrameKind::native, name("module")});
        const Sample sample{
            .time = told.size(),
            .stack = profile.stacks.intern(index == 0 ? 0 : random() % profile.stacks.size(), frame),
            .thread = profile.threads.intern(1, 1, name("thread")),
            .event = profile.intern_event({name("event")}),
            .end = StackEnd::root};
        batches.add(sample);
        told.emplace_back(profile, sample);
      }
      add_chunks(encoder.encode(profile.frames, batches.take(profile, round + 1 == kRounds)), round,
                 has_sizes);
    }
  }

  void add_chunks(std::string_view bytes, u64 round, bool has_sizes) {
    constexpr std::size_t kChunkHeader = 24;
    for (std::size_t size = 0; !bytes.empty(); bytes.remove_prefix(size)) {
      const auto kind = load<ChunkKind>(bytes.data() + 4);
      size = kChunkHeader + load<u32>(bytes.data() + 8);
      if (kind == ChunkKind::sizes && !has_sizes) continue;
      chunks.push_back({kind, round, file.size(), file.size() + size});
      file += bytes.substr(0, size);
    }
  }

  std::string file = recording::file_header();
  std::vector<Piece> chunks;
  std::vector<Told> told;
};

struct ReadBack {
  explicit ReadBack(const std::string& file) {
    InputStream input = InputStream::from_memory(file);
    SampleList list;
    EXPECT_TRUE(read_recording(input, profile, list));
    for (const Sample& sample : list.samples)
      EXPECT_TRUE(told.try_emplace(sample.time, profile, sample).second);
  }

  bool has_note(std::string_view words) const {
    return std::any_of(profile.notes.begin(), profile.notes.end(),
                       [&](const std::string& note) { return note.find(words) != std::string::npos; });
  }

  Profile profile;
  std::map<u64, Told> told;
};

// A lost frame has no module or file.
bool is_honest(const Names& read, const Names& truth) {
  for (std::size_t index = 0; index < read.size(); ++index)
    if (read[index] != truth[index] && read[index] != "[damaged]" && !read[index].empty()) return false;
  return true;
}

bool is_honest(const Told& read, const Told& truth) {
  if (!is_honest(read.who, truth.who) || read.leaf_first.size() > truth.leaf_first.size()) return false;
  for (std::size_t level = 0; level < read.leaf_first.size(); ++level)
    if (!is_honest(read.leaf_first[level], truth.leaf_first[level])) return false;
  return read.end == (read.leaf_first.size() < truth.leaf_first.size() ? StackEnd::corrupt : truth.end);
}

// Zeroes, scrambles or removes the bytes from `start` to `end`.
std::string with_damage(std::string file, std::size_t start, std::size_t end, std::mt19937& random) {
  const unsigned way = random() % 3;
  if (way == 0) return file.erase(start, end - start);
  for (std::size_t at = start; at < end; ++at)
    file[at] =
        static_cast<char>(way == 1 && at != start && at + 1 != end ? 0 : file[at] ^ (random() % 255 + 1));
  return file;
}

TEST(Damage, OneChunkCostsOnlyItsOwnSamples) {
  std::mt19937 random(1);
  const Original original(1);
  for (const Piece& chunk : original.chunks) {
    for (int round = 0; round < 6; ++round) {
      const std::size_t start = chunk.start + random() % (chunk.end - chunk.start - 1);
      const ReadBack read(
          with_damage(original.file, start, start + 1 + random() % (chunk.end - start - 1), random));
      for (u64 number = 0; number < original.told.size(); ++number) {
        const bool is_lost = chunk.kind == ChunkKind::samples && number / kSamplesInRound == chunk.round;
        ASSERT_EQ(read.told.contains(number), !is_lost) << chunk.start;
        ASSERT_TRUE(is_lost || read.told.at(number) == original.told[number]) << chunk.start;
      }
      // The last chunk with bytes missing is a file that was cut.
      ASSERT_TRUE(read.has_note("is damaged") || (chunk.end == original.file.size() && read.has_note("cut")));
    }
  }
}

TEST(Damage, AStretchOfChunksLeavesTheRestTrueOrMarked) {
  std::mt19937 random(2);
  u64 placeholders = 0;
  for (unsigned seed = 0; seed < 120; ++seed) {
    const bool has_sizes = seed % 4 != 0;
    const Original original(seed, has_sizes);
    const std::size_t start = 12 + random() % (original.file.size() - 12);
    const std::size_t end = std::min(original.file.size(), start + 1 + random() % 2500);
    const ReadBack read(with_damage(original.file, start, end, random));
    ASSERT_FALSE(read.profile.notes.empty()) << seed;
    for (const auto& [number, told] : read.told) {
      ASSERT_TRUE(is_honest(told, original.told[number])) << seed << " " << number;
      ASSERT_TRUE(told == original.told[number] || read.has_note("has lost some names")) << seed;
      placeholders += told == original.told[number] ? 0 : 1;
    }
    for (const Piece& chunk : original.chunks) {
      if (chunk.kind != ChunkKind::samples || (chunk.end > start && chunk.start < end)) continue;
      const u64 first = chunk.round * kSamplesInRound;
      for (u64 number = first; number < first + kSamplesInRound; ++number)
        ASSERT_TRUE(read.told.contains(number)) << seed << " " << number;
      // What was defined after the damage is whole again.
      ASSERT_TRUE(!has_sizes || read.told.at(first) == original.told[first]) << seed << " " << first;
    }
  }
  EXPECT_GT(placeholders, 100U);
}

TEST(Damage, AnotherRecordingsSamplesNeverGetThisOnesNames) {
  const Original first(1);
  const Original second(2);
  for (const Piece& last : first.chunks) {
    if (last.kind != ChunkKind::definitions) continue;
    const ReadBack read(first.file.substr(0, last.end) + second.file);
    for (const auto& [number, told] : read.told) ASSERT_EQ(told, first.told[number]);
    ASSERT_TRUE(read.has_note("another recording"));
  }
}

}  // namespace
}  // namespace rootward
