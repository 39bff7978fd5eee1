#include <fcntl.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/text.h"
#include "capture/processor.h"
#include "collectors/trace/catalog.h"
#include "collectors/trace/constants.h"
#include "collectors/trace/hit.h"
#include "collectors/trace/matching.h"
#include "collectors/trace/syscall_signatures.h"
#include "collectors/trace/syscalls.h"
#include "collectors/trace/terms.h"
#include "collectors/trace/tracepoints.h"
#include "sinks/print/durations.h"

namespace rootward::trace {
namespace {

using Names = std::vector<std::string>;

TEST(Syscalls, EverySignatureNamesACallAndKnownTypes) {
  for (const std::string_view line : split(kSignatures, '\n'))
    for (std::string_view call : split(line, ';'))
      for (const std::string_view name : split(take_word(call), '/')) {
        const std::optional<TracedEvent> event = describe_syscall(name);
        // Other processors lack the oldest calls, such as open.
        if (!event && kHostArch != Arch::x86_64) continue;
        ASSERT_TRUE(event) << name;
        for (const Parameter& parameter : event->parameters)
          EXPECT_EQ(parameter.shape == Shape::named, parameter.constants != nullptr)
              << name << " " << parameter.name;
      }
}

TEST(Syscalls, FlagsAreSpelledAndUnknownBitsKept) {
  EXPECT_EQ(find_constants("open")->spell(0), "O_RDONLY");
  EXPECT_EQ(find_constants("open")->spell(O_RDWR | O_TMPFILE | 1U << 30), "O_RDWR|O_TMPFILE|0x40000000");
  EXPECT_EQ(find_constants("prot")->spell(0), "PROT_NONE");
  EXPECT_EQ(find_constants("clone")->spell(0x100 | 17), "SIGCHLD|CLONE_VM");
  EXPECT_EQ(find_constants("at")->spell(static_cast<u32>(-100)), "AT_FDCWD");
  EXPECT_EQ(find_constants("at")->spell(static_cast<u32>(-1)), "-1");
  EXPECT_EQ(errno_name(512), "ERESTARTSYS");
  EXPECT_EQ(errno_name(4000), "E4000");
}

TEST(EventNames, CommasAndSlashesBelongToTermsPathsAndTemplates) {
  EXPECT_EQ(split_event_list("read/max-stack=2,bytes=retval/,uprobe:/a/b:f<int, g<1, 2>>,open"),
            (Names{"read/max-stack=2,bytes=retval/", "uprobe:/a/b:f<int, g<1, 2>>", "open"}));
  using Parts = std::pair<std::string, std::string>;
  EXPECT_EQ(*split_terms("uprobe:/a/b:f/bytes=arg0/"), Parts("uprobe:/a/b:f", "bytes=arg0"));
  EXPECT_EQ(*split_terms("uprobe:/a/b:T::operator="), Parts("uprobe:/a/b:T::operator=", ""));
  EXPECT_EQ(*split_terms("uprobe:/a/b:T::operator/"), Parts("uprobe:/a/b:T::operator/", ""));
  EXPECT_EQ(*split_terms("uprobe:app:net/http.Get"), Parts("uprobe:app:net/http.Get", ""));
}

TEST(EventNames, NearMatchesComeNearestFirst) {
  EXPECT_EQ(near_matches("opnat", {"close", "openat", "openat2"}), Names{"openat"});
  EXPECT_EQ(near_matches("switch", {"sched:sched_switch", "Switch", "read"}),
            (Names{"Switch", "sched:sched_switch"}));
}

TEST(Markers, OperandsOfEachForm) {
  const auto parsed = [](std::string_view text) {
    const auto operand =
        host::parse_operand(text, 4, [](std::string_view) { return std::optional<i64>(100); });
    return operand ? std::vector<i64>{operand->displacement, operand->base, operand->index, operand->scale,
                                      operand->memory_size}
                   : std::vector<i64>{};
  };
  constexpr i64 kNone = RW_NO_REGISTER;
  if (kHostArch == Arch::aarch64) {
    EXPECT_EQ(parsed("w7"), (std::vector<i64>{0, 7, kNone, 0, 0}));
    EXPECT_EQ(parsed("-5"), (std::vector<i64>{-5, kNone, kNone, 0, 0}));
    EXPECT_EQ(parsed("[sp, 16]"), (std::vector<i64>{16, 31, kNone, 0, 4}));
    EXPECT_EQ(parsed("[x1, x2, lsl 2]"), (std::vector<i64>{0, 1, 2, 2, 4}));
    for (const char* unreadable : {"", "x31", "[]", "[x0, #:lo12:table]", "[x1, w2, sxtw 2]", "[x1, 4, 4]"})
      EXPECT_TRUE(parsed(unreadable).empty());
    return;
  }
  EXPECT_EQ(parsed("%edi"), (std::vector<i64>{0, 14, kNone, 0, 0}));
  EXPECT_EQ(parsed("$-5"), (std::vector<i64>{-5, kNone, kNone, 0, 0}));
  EXPECT_EQ(parsed("-8(%rbp,%rax,4)"), (std::vector<i64>{-8, 4, 10, 2, 4}));
  EXPECT_EQ(parsed("16(,%rax,8)"), (std::vector<i64>{16, kNone, 10, 3, 4}));
  EXPECT_EQ(parsed("8+table(%rip)"), (std::vector<i64>{108, 16, kNone, 0, 4}));
  for (const char* unreadable : {"", "%xmm0", "()", "table(%rax)", "(%rax,%rbx,3)"})
    EXPECT_TRUE(parsed(unreadable).empty());
}

constexpr std::string_view kFormat =
    "name: sample\nID: 7\nformat:\n"
    "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
    "\tfield:short delta;\toffset:8;\tsize:2;\tsigned:1;\n"
    "\tfield:u8 address[2];\toffset:10;\tsize:2;\tsigned:0;\n"
    "\tfield:__data_loc char[] path;\toffset:12;\tsize:4;\tsigned:0;\n\n"
    "print fmt: \"%s\", something_new(REC)\n";

TEST(Tracepoints, FieldsAreDecodedFromTheirRecord) {
  const Result<TracedEvent> event = parse_tracepoint("test:sample", kFormat);
  ASSERT_TRUE(event);
  EXPECT_EQ(event->number, 7U);
  Hit hit{.event = &*event};
  const u8 record[] = {0, 0, 0, 0, 0, 0, 0, 0, 0xfe, 0xff, 127, 1, 16, 0, 3, 0, '/', 'a', 0};
  add_detail(RW_RECORD_SLOT, record, hit.details);
  const std::vector<Field> fields = hit.fields();
  ASSERT_EQ(fields.size(), 3U);
  EXPECT_EQ(fields[0].content, "-2");
  EXPECT_EQ(fields[1].items, (Names{"127", "1"}));
  EXPECT_EQ(fields[2].content, "/a");
}

TEST(Hits, AnyBytesDecodeToAFieldForEachParameter) {
  std::mt19937_64 random(7);
  for (const std::string& name : syscall_names(false)) {
    const TracedEvent event = *describe_syscall(name);
    Hit hit{.event = &event, .result = random() % 200};
    for (u32 slot = 0; slot <= RW_ARGUMENTS_SLOT; ++slot) {
      std::vector<u8> bytes(slot == RW_ARGUMENTS_SLOT ? sizeof(rw_arguments) : random() % 20);
      for (u8& byte : bytes) byte = random() % 3 == 0 ? random() : random() % 3;
      add_detail(slot, bytes, hit.details);
    }
    EXPECT_EQ(hit.fields().size(), event.parameters.size()) << name;
  }
}

TEST(Durations, PercentilesAreCloseToThoseOfTheSortedList) {
  std::mt19937_64 random(1);
  Durations durations;
  std::vector<u64> all(5000);
  for (u64& each : all) durations.add(each = random() >> (24 + random() % 40));
  std::sort(all.begin(), all.end());
  EXPECT_EQ(durations.percentile(0), all.front());
  EXPECT_EQ(durations.percentile(100), all.back());
  for (unsigned percent = 1; percent < 100; ++percent) {
    const u64 exact = all[all.size() * percent / 100 - 1];
    EXPECT_LE(durations.percentile(percent) - exact, exact / 256) << percent;
  }
}

}  // namespace
}  // namespace rootward::trace
