// The tests of this folder see only the public headers.
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <rootward/calls.h>

namespace {

using rootward::CallReplay;
using testing::ElementsAre;
using u64 = std::uint64_t;

constexpr u64 kFunctionSize = 0x100;

u64 start_of(int function) { return 0x1000 + kFunctionSize * function; }

std::string path_of(const rootward::Stack& stack, std::size_t at_most = SIZE_MAX) {
  std::string path;
  for (const rootward::Frame& frame : stack.frames(at_most)) path.insert(0, frame.function());
  return path;
}

// Its functions are called "a" to "h".
struct Replayed {
  explicit Replayed(CallReplay::Start start = CallReplay::Start::thread_start)
      : replay(
            process, [this](const rootward::Sample& call) { calls.push_back(call); }, start) {
    for (int function = 0; function < 8; ++function)
      process.add_function(start_of(function), kFunctionSize, std::string(1, 'a' + function));
  }

  // "PATH START+TOTAL SELF" for each call that has ended.
  std::vector<std::string> ended() const {
    std::vector<std::string> lines;
    lines.reserve(calls.size());
    for (const rootward::Sample& call : calls)
      lines.push_back(line(path_of(call.stack()), call.time(), call.duration(), call.value()) +
                      (call.end_unseen() ? " unseen" : ""));
    return lines;
  }

  static std::string line(const std::string& path, u64 start, u64 total, u64 self) {
    return path + " " + std::to_string(start) + "+" + std::to_string(total) + " " + std::to_string(self);
  }

  rootward::Process process;
  std::vector<rootward::Sample> calls;
  CallReplay replay;
};

RC_GTEST_PROP(PublicReplay, AgreesWithAPlainStackAfterEveryEvent, (bool by_branches)) {
  struct Open {
    int function;
    u64 start, return_address, in_callees;
  };
  Replayed run;
  std::vector<Open> open = {{0, 0, 0, 0}};
  std::string path = "a";
  std::vector<std::string> ended;
  u64 now = 0;
  by_branches ? run.replay.jump(0, start_of(0), start_of(0) + 8) : run.replay.enter(0, start_of(0), 1 << 20);
  for (const int choice :
       *rc::gen::container<std::vector<int>>(rc::gen::resize(100, rc::gen::inRange(0, 14)))) {
    now += *rc::gen::inRange(0, 50);
    const Open top = open.back();
    const u64 from = start_of(top.function) + *rc::gen::inRange(1, 200);
    if (choice < 8) {
      by_branches ? run.replay.call(now, from, start_of(choice), from + 5)
                  : run.replay.enter(now, start_of(choice), (1 << 20) - 16 * open.size());
      open.push_back({choice, now, from + 5, 0});
      path += static_cast<char>('a' + choice);
    } else if (open.size() > 1) {
      open.pop_back();
      by_branches ? run.replay.ret(now, from, top.return_address)
                  : run.replay.leave(now, from, (1 << 20) - 16 * open.size());
      ended.push_back(Replayed::line(path, top.start, now - top.start, now - top.start - top.in_callees));
      open.back().in_callees += now - top.start;
      path.pop_back();
    }
    const auto depth = *rc::gen::inRange<std::size_t>(0, open.size() + 2);
    RC_ASSERT(path_of(run.replay.stack(), depth) == path.substr(path.size() - std::min(depth, path.size())));
    std::vector<u64> returns;
    for (std::size_t i = open.size() - 1; by_branches && i > 0 && returns.size() < depth; --i)
      returns.push_back(open[i].return_address);
    RC_ASSERT(run.replay.return_addresses(depth) == returns);
  }
  RC_ASSERT(run.ended() == ended);
}

TEST(PublicReplay, HoldsAMillionOpenCalls) {
  Replayed run;
  for (u64 time = 0; time < 1'000'000; ++time)
    run.replay.call(time, start_of(0) + 1, start_of(0), start_of(0) + 6);
  EXPECT_EQ(run.replay.stack().frames().size(), 1'000'001);
  EXPECT_EQ(run.replay.return_addresses().size(), 1'000'000);
  EXPECT_TRUE(run.replay.stack().is_whole());
}

TEST(PublicReplay, TellsTailCallsAndLongjmpsFromJumps) {
  Replayed run;
  run.replay.call(10, start_of(0) + 1, start_of(1), start_of(0) + 6);
  run.replay.jump(20, start_of(1) + 9, start_of(2));
  run.replay.call(30, start_of(2) + 1, start_of(3), start_of(2) + 6);
  EXPECT_EQ(path_of(run.replay.stack()), "abcd");
  EXPECT_THAT(run.replay.return_addresses(), ElementsAre(start_of(2) + 6, start_of(0) + 6));
  run.replay.jump(45, start_of(3) + 9, start_of(0) + 40);
  EXPECT_THAT(run.ended(), ElementsAre("abcd 30+15 15 unseen", "abc 20+25 10 unseen", "ab 10+35 10 unseen"));
}

TEST(PublicReplay, MarksWhatItCannotKnow) {
  Replayed run(CallReplay::Start::mid_run);
  run.replay.enter(10, start_of(0), 900);
  EXPECT_EQ(run.replay.stack().ending(), "call-unseen");
  run.replay.gap();
  run.replay.enter(20, start_of(1), 800);
  EXPECT_EQ(run.replay.stack().ending(), "trace-gap");
  EXPECT_TRUE(run.replay.stack().is_truncated());
  run.replay.finish(25);
  EXPECT_THAT(run.ended(), ElementsAre("a 10+0 0 unseen", "b 20+5 5 unseen"));
  EXPECT_EQ(run.calls.front().unit(), rootward::Unit::nanoseconds);
  EXPECT_EQ(run.calls.front().tid(), std::nullopt);
}

TEST(PublicReplay, RefusesToMixBranchesWithEntries) {
  Replayed run;
  run.replay.enter(10, start_of(0), 900);
  EXPECT_THROW(run.replay.ret(20, start_of(0), start_of(1)), rootward::Error);
}

TEST(PublicReplay, ThreadsShareAProcessAndMayOutliveIt) {
  auto run = std::make_unique<Replayed>();
  CallReplay other(run->process, nullptr);
  run->replay.enter(10, start_of(0), 900);
  run.reset();
  other.enter(10, start_of(1), 900);
  other.enter(20, start_of(2), 800);
  other.leave(30, start_of(2), 800);
  EXPECT_EQ(path_of(other.stack()), "b");
}

}  // namespace
