#include <gtest/gtest.h>

#include <map>
#include <random>

#include "runtimes/cpython/frames.h"
#include "runtimes/cpython/layout.h"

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
class FakePython final : public Host {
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
    frames.read({.segments = segments, .payload = as_bytes(sent.payload)});
    return frames.peek() ? names[frames.peek()->frames[0]] : "";
  }

  std::size_t read_live(u64 address, std::span<u8> into) override {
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
  i32 pid() const override { return 1; }
  bool is_live() const override { return true; }
  bool is_code(u64 /*address*/) override { return false; }
  bool is_anonymous_code(u64 /*address*/) override { return false; }
  u64 function_start(u64 /*address*/) override { return 0; }
  FrameId native_frame(u64 /*address*/, bool /*is_return*/) override { return 0; }
  std::optional<StackEnd> step_native(Cursor& /*cursor*/, const Memory& /*memory*/) override { return {}; }
  bool set_plan(PlanKind /*kind*/, const CapturePlan& /*plan*/) override { return true; }
  void forget_claims() override {}
  void note(std::string /*text*/) override {}

  Frames frames{plan, *this};
};

TEST(CpythonLines, FollowTheTableForwardsAndBack) {
  // What co_lines() says: pairs of an offset and its line.
  const std::pair<i32, u32> expected[] = {{0, 1},  {2, 2},  {4, 3},  {28, 3},
                                          {30, 2}, {34, 5}, {36, 5}, {38, 0}};
  for (const auto& [offset, line] : expected)
    EXPECT_EQ(line_of(as_bytes(kLineTable), 1, offset), line) << offset;
}

TEST(CpythonFrames, AreNamedFromCopiesOnceTheProcessIsGone) {
  FakePython python;
  python.define("f");
  const auto first = python.sample(2, true);
  const auto second = python.sample(34, false);
  python.objects.clear();
  EXPECT_EQ(python.newest_frame(first), "f é.py:2");
  EXPECT_EQ(python.newest_frame(second), "f é.py:5");
  EXPECT_EQ(python.frames.end(), StackEnd::root);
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
    EXPECT_EQ(python.frames.end(), StackEnd::runtime);
  }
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
