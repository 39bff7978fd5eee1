// Files that this release cannot write: those of version 1, and those of a later release.
#include <gtest/gtest.h>

#include "formats/recording/chunk.h"
#include "formats/recording/recording.h"

namespace rootward {
namespace {

using recording::ChunkKind;
using recording::make_chunk;

std::string numbers(std::initializer_list<u64> values) {
  std::string bytes;
  for (const u64 value : values) append_uleb(bytes, value);
  return bytes;
}

std::string text(std::string_view content) { return numbers({content.size()}).append(content); }

struct Opened {
  Opened(u32 version, const std::string& definitions, const std::string& samples) {
    std::string file(recording::kMagic);
    append_raw(file, version);
    file += make_chunk(ChunkKind::definitions, numbers({1}) + definitions);
    file += make_chunk(ChunkKind::samples, numbers({1}) + samples);
    file += make_chunk(ChunkKind::facts, numbers({1, 0, 0, 0, 0}));
    InputStream input = InputStream::from_memory(file);
    EXPECT_TRUE(read_recording(input, profile, list));
    EXPECT_TRUE(profile.notes.empty());
  }

  FunctionId function_id(FrameId frame) const { return profile.frames.lines(frame)[0].function; }
  const Function& function(FrameId frame) const { return profile.frames.function(function_id(frame)); }

  Profile profile;
  SampleList list;
};

TEST(Versions, WhatALaterReleaseAddsIsShownAsTheNearestKnownThing) {
  const std::string names = numbers({1}) + text("run") + numbers({0});
  const std::string functions = numbers({2, zigzag(1), 0, 0, 0, 1}) + text("future script") +
                                numbers({0, 0, 0, 0, 0}) + text("future code");
  const std::string frames = numbers({2, 0, 0, 1, 0, 0, 0, 0, 0, 1, 1, 0, 0});
  const std::string event = numbers({1}) + text("future event") + numbers({99, 99});
  const std::string rest = numbers({1, 0, 0}) + text("app") + text("") + numbers({2, 1, 0, 1, 1, 1, 0});
  const Opened opened(2, names + functions + frames + event + rest,
                      numbers({0, 300, 0, 0, 0, 0, 0, zigzag(2)}));
  ASSERT_EQ(opened.list.samples.size(), 1U);
  EXPECT_TRUE(is_truncated(opened.list.samples[0].end));
  EXPECT_EQ(opened.profile.stacks.depth(opened.list.samples[0].stack), 2U);
  EXPECT_EQ(opened.function(0).kind, FrameKind("future script", FrameKind::managed));
  EXPECT_EQ(opened.function(1).kind, FrameKind("future code", FrameKind::compiled));
}

TEST(Versions, FunctionsOfVersion1GetTheirFilesWithoutBeingSplit) {
  enum : u64 { no_file, a_c = 2, b_c, macro_h };
  const std::string names =
      numbers({4}) + text("run") + text("a.c") + text("b.c") + text("macro.h") + numbers({0});
  const auto frame = [](u64 start, u64 file) { return numbers({4, start, 1, 0, file, 1}); };
  const Opened opened(1,
                      names + numbers({1, zigzag(1), 0, 0, 6}) + frame(0x100, a_c) + frame(0x100, b_c) +
                          frame(0x200, macro_h) + frame(0x300, no_file) + frame(0x400, b_c) +
                          frame(0x400, macro_h) + numbers({0, 0, 0}),
                      "");
  for (const FrameId same : {1, 2, 3}) EXPECT_EQ(opened.function_id(same), opened.function_id(0));
  EXPECT_EQ(opened.function_id(5), opened.function_id(4));
  EXPECT_EQ(opened.profile.frames.string(opened.function(0).file), "a.c");
  EXPECT_EQ(opened.profile.frames.string(opened.function(4).file), "b.c");
}

}  // namespace
}  // namespace rootward
