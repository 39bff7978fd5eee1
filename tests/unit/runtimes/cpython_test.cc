#include <gtest/gtest.h>

#include <map>
#include <random>

#include "hotspot/bare_host.h"
#include "runtimes/cpython/frames.h"
#include "runtimes/cpython/layout.h"
#include "runtimes/cpython/live_frames.h"
#include "runtimes/cpython/parked_tasks.h"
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
  put(object, 16, length);
  if (state != 0) put(object, 32, state);
  return object.append(content).append(256, '\0');
}

// A Python 3.11 with one code object.
class FakePython final : public hotspot::BareHost {
 public:
  const cpython_plan plan = *layout_of(kVersion311, {});
  std::map<u64, std::string> objects;
  std::vector<std::string> names;

  void define(std::string_view name, std::string_view file = "\xe9.py") {
    std::string code(plan.code_instructions, '\0');
    put(code, plan.code_first_line, 1);
    put(code, plan.code_name, kName);
    put(code, plan.code_file, kFile);
    put(code, plan.code_lines, kLines);
    objects = {{kCode, code},
               {kName, object_with(plan.ascii_text, name, name.size(), 0x64)},
               {kFile, object_with(plan.wide_text, file, file.size(), 0x24)},
               {kLines, object_with(32, kLineTable, kLineTable.size(), 0)}};
  }

  // What the BPF program sends for a frame of that code.
  struct Sent {
    std::string payload;
    std::map<u64, std::string> copies;
  };

  u64 stamp_now() { return read_stamp(plan, reader, kCode, 0); }

  Sent sample(i32 offset, bool with_copies) {
    Sent sent;
    append_raw(sent.payload, cpython_record{0, 0, CPYTHON_START});
    append_raw(sent.payload, cpython_record{kCode, stamp_now(), offset});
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
    if (on_read) on_read();
    const auto page = objects.find(address & ~u64{0xfff});
    if (page == objects.end()) return 0;
    const std::string& object = page->second;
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
  std::function<void()> on_read;
  const ReadMemory reader = [this](u64 address, std::span<u8> into) {
    return read(address, into) == into.size();
  };
  CodeNames code_names{plan, *this};
  Frames listed{plan, code_names, *this};
};

TEST(CpythonLines, FollowTheTableForwardsAndBack) {
  // What co_lines() says: pairs of an offset and its line.
  const std::pair<i32, u32> expected[] = {{0, 1},  {2, 2},  {4, 3},  {28, 3},
                                          {30, 2}, {34, 5}, {36, 5}, {38, 0}};
  for (const auto& [offset, line] : expected)
    EXPECT_EQ(LineTable(as_bytes(kLineTable), 1, 11).line_at(offset), line) << offset;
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

TEST(CpythonFrames, NeverTakeTheFileOrLinesOfALaterObjectWithTheSameName) {
  FakePython python;
  python.define("f", "one.py");
  const u64 first = python.stamp_now();
  python.objects[kName].back() = python.objects[kName][python.plan.ascii_text + 2] = 'x';
  EXPECT_EQ(python.stamp_now(), first);
  python.objects[kLines][40] ^= 1;
  EXPECT_NE(python.stamp_now(), first);
  python.define("f", "two.py");
  EXPECT_NE(python.stamp_now(), first);
}

TEST(CpythonFrames, AreNamedThoughAPartWasAbsentAtTheSample) {
  FakePython python;
  python.define("f");
  python.objects.erase(kLines);
  const auto sent = python.sample(2, false);
  python.define("f");
  EXPECT_EQ(python.newest_frame(sent), "f é.py:2");
}

TEST(CpythonFrames, AwaitersThatBreakOffTruncateTheStack) {
  FakePython python;
  python.define("f");
  auto sent = python.sample(2, true);
  sent.payload.resize(sent.payload.size() - sizeof(cpython_record));
  const u64 stamp = python.stamp_now();
  for (const cpython_record& record : {cpython_record{1, 0, CPYTHON_TASKS},
                                       {0, 0, CPYTHON_AWAITER},
                                       {kCode, stamp, 34},
                                       {kCode, stamp, 4},
                                       {0, 0, CPYTHON_AWAITER},
                                       {kCode, stamp, 0},
                                       {0x9000, 0, CPYTHON_BROKEN}})
    append_raw(sent.payload, record);
  python.newest_frame(sent);
  std::vector<std::string> seen;
  const auto listed = python.listed.peek();
  for (const FrameId frame : listed->frames) seen.push_back(python.names[frame]);
  EXPECT_EQ(seen, (std::vector<std::string>{"f é.py:2", "f é.py:3", "f é.py:5"}));
  EXPECT_EQ(listed->end, StackEnd::runtime);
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
    const LineTable lines(as_bytes(table), static_cast<i32>(random()), 11);
    LineTable(as_bytes(table), static_cast<i32>(random()), 9 + round % 2).line_at(static_cast<i32>(random()));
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

// A table of debug offsets in the shape of 3.15's, with `added` more words at the end of each group.
std::string debug_offsets(u32 version, std::size_t added = 0) {
  const std::vector<std::vector<u64>> groups{{9000, 8, 7264, 7336, 0, 0, 0},
                                             {400, 0, 8, 16, 72, 80, 384, 392, 168, 176, 248, 32},
                                             {88, 8, 0, 56, 80, 74, 64, 0},
                                             {216, 112, 120, 128, 136, 68, 52, 96, 104, 208, 0},
                                             {16, 8},
                                             {416, 24, 88, 168},
                                             {40, 32, 16},
                                             {64, 32, 16, 40},
                                             {160, 24, 72, 67}};
  std::string table = "xdebugpy";
  for (const u64 word : {u64{version}, u64{0}, u64{300000}, u64{700}, u64{800}}) append_raw(table, word);
  for (std::vector<u64> group : groups) {
    group.resize(group.size() + added, 1000);
    for (const u64 word : group) append_raw(table, word);
  }
  return table;
}

// Every word points into the same few pages, so that lists close into circles. Some are names of types.
class RandomMemory final : public hotspot::BareHost {
 public:
  static constexpr u64 kStart = 0x10000;

  explicit RandomMemory(std::mt19937& random) {
    constexpr std::string_view kNames[] = {
        {"_asyncio.Task\0\0\0", 16}, {"coroutine\0\0\0\0\0\0\0", 16}, "builtin_function", "coroutine_wrappe"};
    for (u64& word : words_) word = kStart + random() % 512 * 8;
    for (int count = 0; count < 40; ++count)
      std::memcpy(&words_[random() % 512], kNames[count % 4].data(), 16);
  }

  u64& at(u64 address) { return words_[(address - kStart) / 8 % words_.size()]; }

  std::size_t read(u64 address, std::span<u8> into) override {
    if (into.size() > sizeof words_ || address - kStart > sizeof words_ - into.size()) return 0;
    std::memcpy(into.data(), reinterpret_cast<u8*>(words_.data()) + (address - kStart), into.size());
    return into.size();
  }

 private:
  std::array<u64, 2048> words_{};
};

cpython_plan plan_of_minor(u32 minor) {
  const u32 version = 0x030000f0 | minor << 16;
  return *layout_of(version, as_bytes(debug_offsets(version)));
}

TEST(CpythonFrames, OfAThreadWithRandomPointersComeToAnEnd) {
  std::mt19937 random(3);
  for (u32 round = 0; round < 32; ++round) {
    cpython_plan plan = plan_of_minor(8 + round / 4);
    (round % 2 == 0 ? kX64 : kAarch64).locate_thread_keys(false, plan);
    RandomMemory memory(random);
    const u64 tls_base = RandomMemory::kStart + 0x1800;
    const u64 self = round % 2 == 0 ? tls_base : tls_base - 0x740;
    const u64 keys = memory.at(self + plan.thread_keys) = self + plan.thread_keys - CPYTHON_FIRST_KEYS_BYTES;
    memory.at((memory.at(keys + 8) = RandomMemory::kStart) + plan.thread_id) = self;
    const ReadMemory read = [&](u64 address, std::span<u8> into) { return memory.read(address, into) != 0; };
    const std::vector<cpython_record> records = list_live_frames(plan, read, tls_base, RandomMemory::kStart);
    ASSERT_FALSE(records.empty()) << round;
    EXPECT_LT(records.size(), 3 * 65536U);
    // A circle is noticed long before the limit.
    for (u64 object = RandomMemory::kStart; object < RandomMemory::kStart + 4096; object += 8)
      EXPECT_LT(list_suspended_frames(plan, read, object).size(), 4096U);
  }
}

// A 3.11 with one task, whose coroutine has not started.
class FakeAsyncio {
 public:
  static constexpr u64 kRuntime = 0x10000;
  static constexpr u64 kCoroutine = 0x30000;

  FakeAsyncio() {
    python.define("f");
    const u64 code_start = kCode + python.plan.code_instructions;
    python.objects[kCoroutine] = std::string(4096, '\0');
    put(python.objects[kCoroutine], 8, add({{24, add_text("coroutine")}}));
    put(python.objects[kCoroutine], python.plan.generator_state, static_cast<char>(-2));
    put(python.objects[kCoroutine], python.plan.generator_frame + python.plan.frame_code, kCode);
    put(python.objects[kCoroutine], python.plan.generator_frame + python.plan.frame_instruction, code_start);
    const u64 loop = add({});
    holder = add({{16, loop}, {24, python.pid()}});
    const u64 thread = add({{128, add_dictionary("__asyncio_running_event_loop__", holder)}});
    const u64 task = add({{8, add({{24, add_text("_asyncio.Task")}})}, {16, loop}, {136, kCoroutine}});
    const u64 set = add({{32, 7}, {40, add({{48, add({{16, task}})}})}});
    const u64 weak_set = add({{0, add({{0, set}})}}) + 32;
    const u64 module = add({{16, add_dictionary("_all_tasks", weak_set)}});
    const u64 interpreter = add({{python.plan.interpreter_modules, add_dictionary("asyncio.tasks", module)},
                                 {python.plan.interpreter_threads, thread}});
    put(python.objects[kRuntime] = std::string(4096, '\0'), python.plan.interpreters, interpreter);
    for (auto& [address, bytes] : python.objects) bytes.resize(4096);
  }

  std::vector<std::string> list() {
    std::vector<std::string> seen;
    TaskReader(python.plan, kRuntime, python.code_names, python).list([&](const ParkedTask& task) {
      seen.push_back(python.names[task.frames[0]] + (task.is_runnable ? " runnable" : ""));
    });
    return seen;
  }

  FakePython python;
  u64 holder = 0;  // Of the running loop, with the id of its process.

 private:
  u64 add_bytes(std::string bytes) {
    python.objects[next_ += 0x1000] = std::move(bytes);
    return next_;
  }
  u64 add_text(const char* text) { return add_bytes(text); }
  u64 add(const std::map<u64, u64>& words) {
    std::string object(4096, '\0');
    for (const auto& [offset, word] : words) put(object, offset, word);
    return add_bytes(object);
  }
  u64 add_dictionary(std::string_view name, u64 value) {
    const u64 key = add_bytes(object_with(python.plan.ascii_text, name, name.size(), 0x64));
    return add({{16, 1}, {32, add({{8, 0x010303}, {24, 1}, {40, key}, {48, value}})}});
  }

  u64 next_ = 0x40000;
};

TEST(CpythonTasks, OneThatMovesWhileItIsReadIsLeftOut) {
  FakeAsyncio asyncio;
  FakePython& python = asyncio.python;
  EXPECT_EQ(asyncio.list(), std::vector<std::string>{"f é.py:1 runnable"});
  python.on_read = [&] {
    python.objects[FakeAsyncio::kCoroutine][python.plan.generator_frame + python.plan.frame_instruction] += 2;
  };
  EXPECT_TRUE(asyncio.list().empty());
}

TEST(CpythonTasks, ThoseOfAnotherProcessesLoopAreLeftOut) {
  FakeAsyncio asyncio;
  put(asyncio.python.objects[asyncio.holder], 24, asyncio.python.pid() + 1);
  EXPECT_TRUE(asyncio.list().empty());
}

TEST(CpythonTasks, DamagedMemoryGivesNoMoreTasks) {
  std::mt19937 random(4);
  for (int round = 0; round < 200; ++round) {
    FakeAsyncio asyncio;
    auto victim = std::next(asyncio.python.objects.begin(),
                            static_cast<long>(random() % asyncio.python.objects.size()));
    for (int count = 0; count < 8; ++count) victim->second[random() % 64] = static_cast<char>(random());
    EXPECT_LE(asyncio.list().size(), 1U);
  }
}

TEST(CpythonGreenlets, TheSwitchIsFoundOnBothProcessors) {
  EXPECT_EQ(kX64.find_stack_switch(as_bytes("\x48\x01\xc4\x90\x48\x01\xdc\x48\x01\xdd")), 4U);
  const u32 words[] = {0x8b2c63ff, 0xd65f03c0, 0x8b3363ff, 0x8b1303bd};
  EXPECT_EQ(kAarch64.find_stack_switch({reinterpret_cast<const u8*>(words), sizeof words}), 8U);
}

TEST(CpythonTrampolines, AreKnownAtEachInstructionOnAarch64) {
  const u32 words[] = {0xd503233f, 0xa9bf7bfd, 0x910003fd, 0xd63f0060, 0xa8c17bfd, 0xd50323bf, 0xd65f03c0};
  const Bytes code(reinterpret_cast<const u8*>(words), sizeof words);
  const u64 pushed[] = {0, 0, 16, 16, 16, 0, 0};
  for (std::size_t index = 0; index < std::size(words); ++index)
    EXPECT_EQ(kAarch64.trampoline_depth(code.subspan(4 * index)), pushed[index]) << index;
  EXPECT_EQ(kAarch64.trampoline_depth(code.first(16)), std::nullopt);
}

TEST(CpythonLayout, ALaterReleaseIsReadIfItsOffsetsCheckOut) {
  constexpr u32 kLater = 0x031400f0;
  const Result<cpython_plan> plan = layout_of(kLater, as_bytes(debug_offsets(kLater, 3)));
  ASSERT_TRUE(plan);
  EXPECT_EQ(std::tuple(plan->thread_id, plan->frame_owner, plan->code_instructions, plan->generator_state),
            std::tuple(168, 74, 208, 67));
  EXPECT_EQ(plan->code_version, 0);
}

TEST(CpythonLayout, SaysWhatAnUnknownBuildIs) {
  const auto refusal = [](u32 version, const std::string& offsets = "") {
    return layout_of(version, as_bytes(offsets)).error().message;
  };
  EXPECT_EQ(refusal(0), "of an unknown version");
  EXPECT_EQ(refusal(version_in_constants(as_bytes("cpython-3x .cpython-37m-x86_64"))), "version 3.7");
  EXPECT_EQ(refusal(0x030e00b2), "an alpha or beta release");
  const std::string offsets = debug_offsets(0x031400f0);
  for (std::size_t size = 0; size < offsets.size(); size += 8)
    EXPECT_EQ(refusal(0x031400f0, offsets.substr(0, size)),
              "version 3.20, with debug offsets that are missing or unfamiliar");
}

}  // namespace
}  // namespace rootward::cpython
