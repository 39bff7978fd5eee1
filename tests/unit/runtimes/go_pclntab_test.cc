#include <gtest/gtest.h>

#include <random>

#include "hotspot/fake_jvm.h"
#include "runtimes/go/walker.h"

namespace rootward::go {
namespace {

constexpr u64 kText = 0x400000;

void append_words(std::string& out, std::initializer_list<u32> words) {
  for (const u32 word : words) append_raw(out, word);
}

// A table with main.outer at kText, 0x40 bytes long and followed by 0x20 bytes
// of C. From 0x10 to 0x20 lies main.middle, inlined at 0x08, and from 0x20 to
// 0x30 main.inner, inlined into that at 0x10.
struct Tables {
  std::string table;
  std::string inline_tree;

  explicit Tables(bool is_1_18) {
    using std::string_literals::operator""s;
    const std::string names = "main.outer\0main.middle\0main.inner\0"s;
    const std::string files = "a.go\0b.go\0"s;
    std::string units;
    append_words(units, {0, 5});

    std::string values(1, '\0');
    const auto runs = [&](std::initializer_list<std::pair<i32, u32>> value_and_length) {
      const auto start = static_cast<u32>(values.size());
      i32 last = -1;
      for (const auto& [value, length] : value_and_length) {
        append_uleb(values, zigzag(value - std::exchange(last, value)));
        append_uleb(values, length);
      }
      values.push_back(0);
      return start;
    };
    const u32 sizes = runs({{0, 4}, {200, 0x3b}, {0, 1}});
    const u32 file_indexes = runs({{0, 0x20}, {1, 0x10}, {0, 0x10}});
    const u32 lines = runs({{10, 8}, {11, 8}, {500, 0x10}, {7, 0x10}, {12, 0x10}});
    const u32 inlined = runs({{-1, 0x10}, {0, 0x10}, {1, 0x10}, {-1, 0x10}});

    std::string functions;
    append_words(functions, {0, 16, 0x60, 0, /* the record */ 0, 0, 0, 0, sizes, file_indexes, lines, 3, 0});
    if (!is_1_18) append_words(functions, {10});
    append_words(functions, {0x04000100, 0, 0, inlined, ~0U, ~0U, ~0U, 0});
    if (is_1_18)
      append_words(inline_tree, {0, 0, 0, 11, 0x08, 0, 0, 0, 23, 0x10});
    else
      append_words(inline_tree, {0, 11, 0x08, 0, 0, 23, 0x10, 0});

    append_words(table, {is_1_18 ? 0xfffffff0 : 0xfffffff1, 0x08010000, 1, 0, 2, 0, 0, 0});
    std::string parts;
    for (const std::string& part : {names, units, files, values, functions}) {
      append_raw(table, u64{72 + parts.size()});
      parts += part;
    }
    table += parts;
  }

  std::optional<Pclntab> parse() const {
    return Pclntab::parse(as_bytes(table), kText, as_bytes(inline_tree));
  }
};

std::string spelled(const std::vector<FrameDescription::Line>& lines) {
  std::string text;
  for (const auto& line : lines)
    text += line.function + " " + line.file + ":" + std::to_string(line.line) + ";";
  return text;
}

TEST(GoPclntab, NamesInlinedCallsInBothFormats) {
  for (const bool is_1_18 : {true, false}) {
    const Tables tables(is_1_18);
    const Pclntab table = tables.parse().value();
    EXPECT_EQ(spelled(table.lines_at(kText, true)), "main.outer a.go:10;");
    EXPECT_EQ(spelled(table.lines_at(kText + 0x2f, true)),
              "main.outer a.go:11;main.middle a.go:500;main.inner b.go:7;");
    EXPECT_EQ(spelled(table.lines_at(kText + 0x2f, false)), "main.outer a.go:11;");
    EXPECT_EQ(spelled(table.lines_at(kText + 0x30, true)), "main.outer a.go:12;");
  }
}

TEST(GoPclntab, KnowsFrameSizesAndLeavesOtherCodeAlone) {
  const Tables tables(false);
  const Pclntab table = tables.parse().value();
  const Function function = table.function_at(kText + 5).value();
  EXPECT_TRUE(function.is_outermost);
  EXPECT_FALSE(function.writes_sp);
  EXPECT_EQ(table.frame_size(function, kText + 3), 0U);
  EXPECT_EQ(table.frame_size(function, kText + 4), 200U);
  EXPECT_EQ(table.frame_size(function, kText + 0x3f), 0U);
  for (const u64 address : {kText - 1, kText + 0x40, kText + 0x60}) EXPECT_FALSE(table.function_at(address));
}

TEST(GoPclntab, RefusesOtherFormats) {
  Tables tables(false);
  tables.table[0] = '\xfa';  // Go 1.16.
  EXPECT_FALSE(tables.parse());
}

TEST(GoPclntab, DamagedTablesGiveBoundedAnswers) {
  std::mt19937 random(1);
  int named = 0;
  for (int round = 0; round < 3000; ++round) {
    Tables tables(round % 2 == 0);
    for (std::string* bytes : {&tables.table, &tables.table, &tables.inline_tree})
      (*bytes)[random() % bytes->size()] = static_cast<char>(random() % 2 == 0 ? random() : random() % 0x30);
    if (round % 8 == 0) tables.table = tables.table.substr(0, random() % tables.table.size());
    const std::optional<Pclntab> table = tables.parse();
    const std::size_t lines = table ? table->lines_at(kText + random() % 0x40, true).size() : 0;
    EXPECT_LE(lines, 257U);
    named += lines != 0 ? 1 : 0;
  }
  EXPECT_GT(named, 1000);
}

// Signal frames can send a walk back to its start, again and again.
TEST(GoWalk, OfRandomStacksGivesFewerFramesThanTheyHaveBytes) {
  constexpr u64 kStack = 0x7000;
  Tables tables(false);
  // The function's flags say that it is a root.
  tables.table[tables.table.rfind(std::string_view("\0\1\0\4", 4)) + 1] = 0;
  const MappedBinary mapped{*open_binary("/proc/self/exe")};
  hotspot::FakeJvm host;
  std::mt19937 random(4);
  for (int round = 0; round < 20; ++round) {
    const bool is_aarch64 = round % 2 == 0;
    const auto walker =
        (is_aarch64 ? make_aarch64_walker : make_x86_64_walker)(mapped, *tables.parse(), host);
    std::vector<u64> stack(4096);
    for (u64& word : stack) word = random() % 64 == 0 ? random() : kText + random() % 0x40;
    const Segment segment{kStack, {reinterpret_cast<const u8*>(stack.data()), stack.size() * sizeof(u64)}};
    walker->begin({.segments = {&segment, 1}}, 0, 0);
    std::vector<FrameId> frames;
    for (Step step; step.kind != Step::ended || step.end != StackEnd::no_progress;) {
      Cursor cursor;
      for (unsigned number = 0; number < Registers::kCount; ++number)
        cursor.registers.set(number, kStack + random() % 64);
      cursor.registers.pc = kText + random() % 0x40;
      step = walker->step(cursor, Memory({&segment, 1}), frames);
      ASSERT_LT(frames.size(), segment.bytes.size());
    }
  }
}

}  // namespace
}  // namespace rootward::go
