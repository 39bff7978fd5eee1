#include <gtest/gtest.h>

#include "calls/probe_site.h"

namespace rootward::calls {
namespace {

ProbeSite site_of(u32 word) {
  return *aarch64_probe_site({reinterpret_cast<const u8*>(&word), sizeof word}, 0x1000);
}

TEST(Aarch64Sites, AConditionalJumpIsTakenByItsOperand) {
  const ProbeSite low_half_is_zero = site_of(0x34000043);  // cbz w3, .+8
  EXPECT_EQ(low_half_is_zero.target, 0x1008U);
  EXPECT_EQ(low_half_is_zero.operand->base, 3);
  EXPECT_TRUE(low_half_is_zero.condition.holds(u64{1} << 32));
  EXPECT_FALSE(low_half_is_zero.condition.holds(1));

  const ProbeSite bit_is_set = site_of(0xb70fffe5);  // tbnz x5, 33, .-4
  EXPECT_EQ(bit_is_set.target, 0xffcU);
  EXPECT_TRUE(bit_is_set.condition.holds(u64{1} << 33));
  EXPECT_FALSE(bit_is_set.condition.holds(~(u64{1} << 33)));
}

TEST(Aarch64Sites, ConditionsAgreeWithComparisons) {
  for (const i32 a : {INT32_MIN, -1, 0, 1, INT32_MAX}) {
    for (const i32 b : {INT32_MIN, -1, 0, 1, INT32_MAX}) {
      const u32 x = a, y = b;
      i32 difference = 0;
      const bool overflows = __builtin_sub_overflow(a, b, &difference);
      const u64 flags =
          u64{difference < 0} << 31 | u64{a == b} << 30 | u64{x >= y} << 29 | u64{overflows} << 28;
      // eq, hs, mi, vs, hi, ge and gt; each is followed by its inverse.
      const bool expected[] = {a == b, x >= y, difference<0, overflows, x> y, a >= b, a > b};
      for (u32 code = 0; code < 14; ++code)
        EXPECT_EQ(site_of(0x54000040 | code).condition.holds(flags), expected[code / 2] != (code % 2 != 0));
    }
  }
}

TEST(Aarch64Sites, SomeInstructionsCannotBearAProbe) {
  // ret, paciasp, bti c and adrp.
  for (const u32 word : {0xd65f03c0, 0xd503233f, 0xd503245f, 0x90000010})
    EXPECT_TRUE(site_of(word).can_bear_probe);
  // retaa, autiasp, svc, ldr of a literal, ldxr and msr.
  for (const u32 word : {0xd65f0bffU, 0xd50323bfU, 0xd4000001U, 0x58000041U, 0xc85f7c01U, 0xd51bd040U})
    EXPECT_FALSE(site_of(word).can_bear_probe);
}

}  // namespace
}  // namespace rootward::calls
