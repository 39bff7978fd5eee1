#include "runtimes/list.h"

#include <gtest/gtest.h>

namespace rootward {
namespace {

std::string shown(std::string_view name) {
  const FrameDescription frame = parse_jit_name(built_in_runtimes(), name);
  const FrameDescription::Line& line = frame.lines.at(0);
  return std::string(name_of(frame.kind)) + "|" + line.function + "|" + line.file + "|" +
         std::to_string(line.line);
}

TEST(CodeNames, AreTheSameInEveryTier) {
  for (const std::string tier : {"JS:~", "JS:^", "JS:+'", "JS:*", "LazyCompile:"})
    EXPECT_EQ(shown(tier + "get size /my app/a.js:12:3"), "javascript|get size|/my app/a.js|12");
  EXPECT_EQ(shown("JS:~ file:///app/a.mjs:1:1"), "javascript|(anonymous a.mjs:1)|/app/a.mjs|1");
  EXPECT_EQ(shown("JS:~emit node:events:467:44"), "javascript|emit|node:events|467");
  EXPECT_EQ(shown("LazyCompile:~lastIndexOf native array.js:618"),
            "javascript|lastIndexOf|native array.js|618");
  EXPECT_EQ(shown("py::Shop.sell:/app/shop.py"), "python|Shop.sell|/app/shop.py|0");
  EXPECT_EQ(shown("RegExp:a+b"), "jit|RegExp:a+b||0");
}

TEST(Payloads, GoOnlyToTheRuntimeWithTheirTag) {
  std::string payload;
  for (const auto& [tag, text] :
       {std::pair<u32, std::string>{1, "one "}, {2, "other"}, {1, ""}, {1, "more"}}) {
    append_raw(payload, rw_payload{tag, static_cast<u32>(text.size())});
    payload += text;
  }
  std::vector<u8> buffer;
  EXPECT_EQ(as_text(payload_with_tag(as_bytes(payload), 1, buffer)), "one more");
  EXPECT_EQ(as_text(payload_with_tag(as_bytes(payload), 2, buffer)), "other");
  EXPECT_EQ(as_text(payload_with_tag(as_bytes(payload), 3, buffer)), "");
  payload.pop_back();
  EXPECT_EQ(as_text(payload_with_tag(as_bytes(payload), 1, buffer)), "one ");
}

TEST(Plans, TakeOneSlotForEachTag) {
  rw_plans plans{};
  for (u32 tag = 1; tag <= RW_MOST_PLANS; ++tag) EXPECT_TRUE(put_plan(plans, make_plan(tag, u64{10})));
  EXPECT_FALSE(put_plan(plans, make_plan(99, u64{10})));
  EXPECT_TRUE(put_plan(plans, make_plan(2, u64{20})));
  EXPECT_EQ(plans.slots[0].words[0], 10U);
  EXPECT_EQ(plans.slots[1].words[0], 20U);
}

}  // namespace
}  // namespace rootward
