#include "formats/recording/recording.h"

#include <gtest/gtest.h>

#include <random>

#include "formats/recording/chunk.h"
#include "formats/recording/encoder.h"
#include "formats/stored_kinds.h"

namespace rootward {
namespace {

constexpr std::size_t kBatches = 4;
constexpr std::size_t kSamplesInBatch = 30;

std::string in_full(const Profile& profile, const Sample& sample) {
  const Thread& thread = profile.threads[sample.thread];
  std::string text = thread.comm + profile.events[sample.event].name + std::to_string(sample.count);
  text += thread.host;
  for (const auto& [key, value] : profile.labels[sample.labels]) text.append(key).append("=").append(value);
  const auto add = [&text](std::initializer_list<u64> numbers) {
    for (const u64 number : numbers) text += " " + std::to_string(number);
  };
  add({sample.time, static_cast<u64>(sample.value), sample.duration, sample.cpu, sample.flags,
       static_cast<u64>(sample.end), static_cast<u64>(thread.pid), static_cast<u64>(thread.tid)});
  const FrameTable& frames = profile.frames;
  for (StackId node = sample.stack; node != kEmptyStack; node = profile.stacks.parent(node)) {
    const FrameId frame = profile.stacks.frame(node);
    add({frames.frame(frame).address, frames.frame(frame).offset});
    for (const SourceLine& line : frames.lines(frame)) {
      text.append(frames.function_name(line.function))
          .append(frames.module_path(line.function))
          .append(frames.string(line.file));
      add({line.line, stored_kinds::number_of(frames.function(line.function).kind)});
    }
  }
  return text;
}

struct Written {
  std::string file = recording::file_header();
  std::vector<std::string> samples;
};

Written write_random_recording() {
  std::mt19937_64 random(1);
  const auto name = [&] { return std::string(random() % 4, static_cast<char>(random())); };
  Written written;
  Profile profile;
  recording::BatchEncoder batches;
  recording::FileEncoder file;
  for (std::size_t batch = 0; batch < kBatches; ++batch) {
    for (std::size_t i = 0; i < kSamplesInBatch; ++i) {
      const FrameId frame = profile.frames.add_frame({{{name(), name(), 7}, {name()}},
                                                      FrameKind("java", FrameKind::managed),
                                                      name(),
                                                      name(),
                                                      random(),
                                                      random(),
                                                      static_cast<u32>(random())});
      const Sample sample{random(),
                          i % 2 == 0 ? 1 : 2.5,
                          static_cast<i64>(random()),
                          random() % 2 * random(),
                          profile.stacks.intern(random() % profile.stacks.size(), frame),
                          profile.threads.intern(static_cast<i32>(random()), -1, name(), name()),
                          i % 3 == 0 ? kNoCpu : 3,
                          profile.intern_event({name()}),
                          static_cast<StackEnd>(random() % kStackEndCount),
                          static_cast<u8>(random() % 64),
                          i % 4 == 0 ? 0 : profile.labels.intern({{name(), name()}, {"zone", name()}})};
      batches.add(sample);
      written.samples.push_back(in_full(profile, sample));
    }
    profile.lost = batch;
    written.file += file.encode(profile.frames, batches.take(profile, batch + 1 == kBatches));
  }
  return written;
}

Result<std::vector<std::string>> read_back(const std::string& file, Profile& profile) {
  InputStream input = InputStream::from_memory(file);
  SampleList list;
  RW_TRY(read_recording(input, profile, list));
  std::vector<std::string> samples;
  samples.reserve(list.samples.size());
  for (const Sample& sample : list.samples) samples.push_back(in_full(profile, sample));
  return samples;
}

TEST(Recording, KeepsEveryField) {
  const Written written = write_random_recording();
  Profile profile;
  EXPECT_EQ(*read_back(written.file, profile), written.samples);
  EXPECT_EQ(profile.lost, kBatches - 1);
  EXPECT_TRUE(profile.notes.empty());
}

TEST(Recording, ADamagedChunkCostsOnlyItself) {
  const Written written = write_random_recording();
  for (std::size_t at = recording::file_header().size(); at < written.file.size(); at += 61) {
    std::string damaged = written.file;
    damaged[at] ^= 0x10;
    Profile profile;
    const std::vector<std::string> samples = *read_back(damaged, profile);
    ASSERT_GE(samples.size(), written.samples.size() - kSamplesInBatch) << at;
    auto next = written.samples.begin();
    for (const std::string& sample : samples)
      ASSERT_NE(next = std::find(next, written.samples.end(), sample), written.samples.end());
    ASSERT_FALSE(profile.notes.empty());
  }
}

TEST(Recording, ACutFileYieldsItsStartAndSaysSo) {
  const Written written = write_random_recording();
  for (std::size_t size = recording::file_header().size(); size < written.file.size(); size += 97) {
    Profile profile;
    const std::vector<std::string> samples = *read_back(written.file.substr(0, size), profile);
    ASSERT_TRUE(std::equal(samples.begin(), samples.end(), written.samples.begin()));
    ASSERT_NE(profile.notes.back().find("unfinished"), std::string::npos);
  }
}

TEST(Recording, NonsenseWithRightChecksumsIsRefusedSafely) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string file = recording::file_header();
    for (const auto kind : {recording::ChunkKind::definitions, recording::ChunkKind::samples}) {
      std::string content(random() % 40 + 1, 1);
      for (std::size_t i = 1; i < content.size(); ++i) content[i] = static_cast<char>(random() % 3);
      file += recording::make_chunk(kind, content);
    }
    Profile profile;
    ASSERT_TRUE(read_back(file, profile));
    ASSERT_FALSE(profile.notes.empty());
  }
}

TEST(Recording, ANewerVersionIsRefusedByNumber) {
  std::string file = recording::file_header();
  file[recording::kMagic.size()] = 9;
  Profile profile;
  EXPECT_NE(read_back(file, profile).error().message.find("format version 9"), std::string::npos);
}

}  // namespace
}  // namespace rootward
