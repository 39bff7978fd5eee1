#include <gtest/gtest.h>

#include <map>
#include <random>

#include "hotspot/bare_host.h"
#include "runtimes/cpython/frames.h"
#include "runtimes/cpython/layout.h"
#include "runtimes/cpython/live_frames.h"
#include "runtimes/cpython/processor.h"

namespace rootward::cpython {
namespace {

constexpr u32 kVersion311 = 0x030b02f0;
constexpr u64 kCode = 0x1000;
constexpr u64 kName = 0x2000;
constexpr u64 kFile = 0x3000;
constexpr u64 kLines = 0x4000;

// co_linetable of this function in 3.11.2, which starts on line 1:
//   def f(a):
//       b = (a,
//            g())
//
//       return b
constexpr char kLineBytes[] =
    "\x80\x00\xd8\x09\x0a\xdd\x09\x0a\x89\x13\x8c\x13\xf0\x03\x01\x09\x0e\x80\x41\xf0\x06\x00\x0c\x0d\x80"
    "\x48";
constexpr std::string_view kLineTable(kLineBytes, sizeof kLineBytes - 1);

template <class T>
void put(std::string& object, std::size_t offset, T value) {
  std::memcpy(object.data() + offset, &value, sizeof value);
}

std::string object_with(std::size_t header, std::string_view content, u64 length, u8 state) {
  std::string object(header, '\0');
  put(object, CPYTHON_OBJECT_LENGTH, length);
  if (state != 0) put(object, 32, state);
  return object.append(content).append(64, '\0');
}

// A Python 3.11 with one code object.
class FakePython final : public hotspot::BareHost {
 public:
  const cpython_plan plan = *layout_of(kVersion311, {});
  std::map<u64, std::string> objects;
  std::vector<std::string> names;

  void define(std::string_view name) {
    std::string code(plan.code_instructions, '\0');
    put(code, plan.code_first_line, 1);
    put(code, plan.code_name, kName);
    put(code, plan.code_file, kFile);
    put(code, plan.code_lines, kLines);
    objects = {{kCode, code},
               {kName, object_with(plan.ascii_text, name, name.size(), 0x64)},
               {kFile, object_with(plan.wide_text, "\xe9.py", 4, 0x24)},
               {kLines, object_with(32, kLineTable, kLineTable.size(), 0)}};
  }

  // What the BPF program sends for a frame of that code.
  struct Sent {
    std::string payload;
    std::map<u64, std::string> copies;
  };

  Sent sample(i32 offset, bool with_copies) {
    const auto code = load<std::array<__u64, CPYTHON_CODE_WORDS>>(objects[kCode].data());
    const auto name = load<std::array<__u64, CPYTHON_NAME_WORDS>>(objects[kName].data() + plan.ascii_text);
    Sent sent;
    append_raw(sent.payload, cpython_record{0, 0, CPYTHON_START});
    append_raw(sent.payload, cpython_record{kCode, cpython_stamp(&plan, code.data(), name.data()), offset});
    append_raw(sent.payload, cpython_record{0x7000, 0, CPYTHON_LOOP});
    append_raw(sent.payload, cpython_record{0, 0, CPYTHON_END});
    if (with_copies) sent.copies = objects;
    return sent;
  }

  std::string newest_frame(const Sent& sent) {
    std::vector<Segment> segments;
    for (const auto& [address, bytes] : sent.copies) segments.push_back({address, as_bytes(bytes)});
    listed.read({.segments = segments, .payload = as_bytes(sent.payload)});
    return listed.peek() ? names[listed.peek()->frames[0]] : "";
  }

  std::size_t read(u64 address, std::span<u8> into) override {
    last_read = address;
    const std::string& object = objects[address & ~u64{0xfff}];
    const std::size_t offset = address & 0xfff;
    return offset < object.size() ? object.copy(reinterpret_cast<char*>(into.data()), into.size(), offset)
                                  : 0;
  }
  FrameId add_frame(FrameDescription description) override {
    const FrameDescription::Line& line = description.lines.at(0);
    names.push_back(line.function + " " + line.file + ":" + std::to_string(line.line));
    return static_cast<FrameId>(names.size() - 1);
  }

  u64 last_read = 0;
  Frames listed{plan, *this};
};

TEST(CpythonLines, FollowTheTableForwardsAndBack) {
  // What co_lines() says: pairs of an offset and its line.
  const std::pair<i32, u32> expected[] = {{0, 1},  {2, 2},  {4, 3},  {28, 3},
                                          {30, 2}, {34, 5}, {36, 5}, {38, 0}};
  for (const auto& [offset, line] : expected)
    EXPECT_EQ(LineTable(as_bytes(kLineTable), 1).line_at(offset), line) << offset;
}

TEST(CpythonFrames, AreNamedFromCopiesOnceTheProcessIsGone) {
  FakePython python;
  python.define("f");
  const auto first = python.sample(2, true);
  const auto second = python.sample(34, false);
  python.objects.clear();
  EXPECT_EQ(python.newest_frame(first), "f é.py:2");
  EXPECT_EQ(python.newest_frame(second), "f é.py:5");
  EXPECT_EQ(python.listed.end(), StackEnd::root);
}

TEST(CpythonFrames, NeverTakeTheNameOfALaterObjectAtTheirAddress) {
  FakePython python;
  python.define("f");
  const auto earlier = python.sample(2, false);
  python.define("g");
  EXPECT_EQ(python.newest_frame(python.sample(2, false)), "g é.py:2");
  EXPECT_EQ(python.newest_frame(earlier), "[unknown] :0");
}

TEST(CpythonFrames, ACutPayloadIsNotComplete) {
  FakePython python;
  python.define("f");
  for (auto sent = python.sample(2, true); !sent.payload.empty();) {
    sent.payload.pop_back();
    python.newest_frame(sent);
    EXPECT_EQ(python.listed.end(), StackEnd::runtime);
  }
}

TEST(CpythonFrames, AFrameThatCouldNotBeReadIsBroughtBack) {
  FakePython python;
  FakePython::Sent sent;
  append_raw(sent.payload, cpython_record{0, 0, CPYTHON_START});
  append_raw(sent.payload, cpython_record{0x9010, 0, CPYTHON_BROKEN});
  python.newest_frame(sent);
  EXPECT_EQ(python.listed.end(), StackEnd::runtime);
  EXPECT_EQ(python.last_read, 0x9010U);
}

TEST(CpythonFrames, DamagedObjectsStillGiveOneFrame) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    FakePython python;
    python.define("f");
    for (auto& [address, bytes] : python.objects)
      bytes[random() % bytes.size()] = static_cast<char>(random());
    EXPECT_NE(python.newest_frame(python.sample(static_cast<i32>(random() % 64), round % 2 == 0)), "");
  }
}

TEST(CpythonLines, OfRandomTablesCoverAPrefixOfTheCode) {
  std::mt19937 random(2);
  for (int round = 0; round < 2000; ++round) {
    std::string table(random() % 64, '\0');
    i32 reach = 0;
    for (char& byte : table) byte = static_cast<char>(random());
    for (const u8 byte : as_bytes(table)) reach += byte >= 0x80 ? 2 * ((byte & 7) + 1) : 0;
    const LineTable lines(as_bytes(table), static_cast<i32>(random()));
    lines.line_at(static_cast<i32>(random()));
    EXPECT_EQ(lines.line_at(reach), 0U);
    EXPECT_LE(lines.size_in_bytes(), 16 * table.size());
  }
}

TEST(CpythonFrames, OneSampleCannotFillTheMemory) {
  constexpr u32 kFrames = 5000;
  FakePython python;
  python.define("f");
  const std::string huge(1 << 20, '\0');
  python.objects[kLines] = object_with(32, huge, huge.size(), 0);
  auto sent = python.sample(2, true);
  sent.copies[kLines][32] = '\x80';
  // Each frame claims another object at the same address.
  std::string frames;
  for (u32 stamp = 0; stamp < kFrames; ++stamp) append_raw(frames, cpython_record{kCode, stamp, 0});
  sent.payload.insert(sizeof(cpython_record), frames);
  EXPECT_EQ(python.newest_frame(sent), "f é.py:1");
  EXPECT_EQ(python.listed.peek()->frames.size(), kFrames + 1);
  EXPECT_EQ(python.names[python.listed.peek()->frames.back()], "[unknown] :0");
}

TEST(CpythonFrames, OfAThreadWithRandomPointersComeToAnEnd) {
  constexpr u64 kMemory = 0x10000;
  std::mt19937 random(3);
  for (int round = 0; round < 8; ++round) {
    cpython_plan plan = *layout_of(round % 2 == 0 ? kVersion311 : 0x030c00f0, {});
    (round % 4 < 2 ? kX64 : kAarch64).locate_thread_keys(false, plan);
    // Every word points into the same few pages, so that lists close into circles.
    std::array<u64, 1024> words{};
    for (u64& word : words) word = kMemory + random() % 512 * 8;
    const u64 tls_base = kMemory + 0x1800;
    const u64 self = round % 4 < 2 ? tls_base : tls_base - 0x740;
    const auto at = [&](u64 address) -> u64& { return words[(address - kMemory) / 8]; };
    at(self + plan.thread_keys) = self + plan.thread_keys - CPYTHON_FIRST_KEYS_BYTES;
    at(at(at(self + plan.thread_keys) + 8) + plan.thread_id) = self;
    const ReadMemory read = [&](u64 address, std::span<u8> into) {
      if (address - kMemory > sizeof words - into.size()) return false;
      std::memcpy(into.data(), reinterpret_cast<u8*>(words.data()) + (address - kMemory), into.size());
      return true;
    };
    const std::vector<cpython_record> records = list_live_frames(plan, read, tls_base);
    ASSERT_FALSE(records.empty()) << round;
    EXPECT_LE(records.size(), 65538U);
  }
}

TEST(CpythonTrampolines, AreKnownAtEachInstructionOnAarch64) {
  const u32 words[] = {0xd503233f, 0xa9bf7bfd, 0x910003fd, 0xd63f0060, 0xa8c17bfd, 0xd50323bf, 0xd65f03c0};
  const Bytes code(reinterpret_cast<const u8*>(words), sizeof words);
  const u64 pushed[] = {0, 0, 16, 16, 16, 0, 0};
  for (std::size_t index = 0; index < std::size(words); ++index)
    EXPECT_EQ(kAarch64.trampoline_depth(code.subspan(4 * index)), pushed[index]) << index;
  EXPECT_EQ(kAarch64.trampoline_depth(code.first(16)), std::nullopt);
}

TEST(CpythonLayout, SaysWhatAnUnknownBuildIs) {
  std::string offsets = "xdebugpy" + std::string(1000, '\0');
  put(offsets, 16, u64{1});
  const auto refusal = [&](u32 version) { return layout_of(version, as_bytes(offsets)).error().message; };
  EXPECT_EQ(refusal(0), "a version before 3.11");
  EXPECT_EQ(refusal(0x030d01f0), "a free-threaded build");
  EXPECT_EQ(refusal(0x030e00b2), "an alpha or beta release");
  EXPECT_EQ(refusal(0x030f00f0), "version 3.15");
}

}  // namespace
}  // namespace rootward::cpython
