#include <gtest/gtest.h>

#include <random>

#include "calls/story.h"
#include "calls/thread_stacks.h"

namespace rootward::calls {
namespace {

TEST(CallStack, ACallKnowsItsStartItsOwnTimeAndItsTotal) {
  Story story("_start");
  const CodePosition after_main = story.call("main");
  story.time = 10;
  const CodePosition after_parse = story.call("parse");
  story.time = 50;
  story.ret(after_parse);
  story.time = 100;
  story.ret(after_main);
  const Sample main = story.ended.samples.at(1);
  EXPECT_EQ(story.take(), Lines({"_start;main;parse", "_start;main"}));
  EXPECT_EQ(main.time, 1U);
  EXPECT_EQ(main.duration, 100U);
  EXPECT_EQ(main.value, 60);
  EXPECT_EQ(main.count, 1);
}

TEST(CallStack, ACallOfTheNextInstructionIsNoCall) {
  Story story("_start");
  const CodePosition site = story.inside("_start");
  story.stand_at(site);
  story.branch(Branch::call, Story::moved(site, 5));
  EXPECT_EQ(story.now(), "_start");
}

TEST(CallStack, AFunctionThatStartsRightAfterTheCallIsCalled) {
  Story story("_start");
  story.stand_at({story.start("fail").address - 5, story.start("_start").function});
  story.call("fail");
  EXPECT_EQ(story.now(), "_start;fail");
}

TEST(CallStack, AReturnEndsTheFramesThatItSkips) {
  Story story("_start");
  const CodePosition after_main = story.call("main");
  story.call("parse");
  story.call("fail");
  story.ret(after_main);
  EXPECT_EQ(story.take(), Lines({"_start;main;parse;fail?", "_start;main;parse?", "_start;main?"}));
}

TEST(CallStack, LongjmpEndsTheFramesThatItSkipsAtOnce) {
  Story story("_start");
  story.call("main");
  story.call("parse");
  story.call("longjmp");
  story.jump(story.inside("main"));
  story.call("recover");
  EXPECT_EQ(story.now(), "_start;main;recover");
  EXPECT_EQ(story.take(), Lines({"_start;main;parse;longjmp?", "_start;main;parse?"}));
}

TEST(CallStack, PassingThroughTheSameCodeAgainIsNoLongjmp) {
  Story story("_start");
  for (const std::string name : {"main", "puts"}) {
    story.call(name + "@plt");
    story.jump(story.inside("plt"));
    story.jump(story.start(name));
  }
  EXPECT_EQ(story.now(), "_start;main@plt;plt;main;puts@plt;plt;puts");
}

TEST(CallStack, ReturningFromTheFirstFunctionSeenRevealsItsCaller) {
  Story story("parse");
  story.ret(story.inside("main"));
  story.call("print");
  EXPECT_EQ(story.take(), Lines({"?[call-unseen];parse"}));
  EXPECT_EQ(story.now(), "[call-unseen];main;print");
}

TEST(CallStack, AReturnThatMatchesNoCallIsAJump) {
  Story story("_start");
  const CodePosition after = story.call("switch");
  story.ret(story.start("fiber"));
  EXPECT_EQ(story.now(), "_start;switch;fiber");
  story.ret(after);
  EXPECT_EQ(story.now(), "_start");
}

TEST(CallStack, AReturnFromAFunctionNeverSeenIsAnInstantCall) {
  Story story("_start");
  story.call("main");
  story.stand_at(story.inside("stranger"));
  story.ret(story.inside("host"));
  EXPECT_EQ(story.now(), "_start;main;host");
  EXPECT_EQ(story.take(), Lines({"?_start;main;host;stranger"}));
}

TEST(CallStack, ATailCallEndsWithTheCallBeneathIt) {
  Story story("_start");
  const CodePosition after = story.call("puts@plt");
  story.jump(story.inside("puts@plt"));
  story.jump(story.start("puts"));
  story.ret(after);
  EXPECT_EQ(story.take(), Lines({"_start;puts@plt;puts", "_start;puts@plt"}));
}

TEST(CallStack, ATailCallThatTheTraceLeavesOutIsInferred) {
  Story story("_start");
  story.call("puts@plt");
  story.stand_at(story.inside("puts"));
  story.call("strlen");
  EXPECT_EQ(story.now(), "_start;puts@plt;puts;strlen");
}

TEST(CallStack, ACircleOfTailCallsDoesNotGrowTheStack) {
  Story story("_start");
  story.call("run");
  for (int round = 0; round < 1000; ++round) {
    story.jump(story.start("even"));
    story.jump(story.start("odd"));
  }
  EXPECT_EQ(story.now(), "_start;run;even;odd");
  EXPECT_EQ(story.take().size(), 1998U);
}

TEST(CallStack, TheLoaderHandsOverToTheProgramsEntryPoint) {
  Story story("loader");
  story.jump(story.start("_start"));
  story.call("main");
  EXPECT_EQ(story.now(), "_start;main");
}

void retpoline(Story& story, const CodePosition& target) {
  story.stand_at(story.start("thunk"));
  story.branch(Branch::call, story.inside("thunk"));
  story.ret(target);
}

TEST(CallStack, ARetpolineIsACallOfItsTarget) {
  Story story("_start");
  const CodePosition after = story.call("thunk");
  retpoline(story, story.start("method"));
  story.ret(after);
  EXPECT_EQ(story.take(), Lines({"_start;method"}));
}

TEST(CallStack, AJumpThroughARetpolineStaysAJump) {
  Story story("_start");
  story.call("dispatch");
  story.jump(story.start("thunk"));
  retpoline(story, story.inside("dispatch"));
  EXPECT_EQ(story.now(), "_start;dispatch");
  story.jump(story.start("thunk"));
  retpoline(story, story.start("method"));
  EXPECT_EQ(story.now(), "_start;dispatch;method");
  EXPECT_EQ(story.take(), Lines());
}

TEST(CallStack, AReturnThunkReturnsForItsCaller) {
  Story story("_start");
  const CodePosition after = story.call("work");
  story.jump(story.start("thunk"));
  retpoline(story, after);
  EXPECT_EQ(story.take(), Lines({"_start;work;thunk", "_start;work"}));
}

TEST(CallStack, ReturningToUserSpaceEndsEveryKernelFrame) {
  Story story("_start");
  story.call("read");
  const CodePosition after = story.interrupt("k_entry");
  story.call("k_read");
  const CodePosition interrupted = story.interrupt("k_timer");
  story.iret(interrupted);
  EXPECT_EQ(story.take(), Lines({"_start;read;k_entry;k_read;k_timer"}));
  story.call("k_exit");
  story.iret(after);
  EXPECT_EQ(story.now(), "_start;read");
  EXPECT_EQ(story.take().size(), 3U);
}

TEST(CallStack, ATraceThatBeginsInTheKernelFindsItsUserSideLater) {
  Story story("k_fault");
  story.iret(story.inside("main"));
  EXPECT_EQ(story.now(), "[call-unseen];main");
}

TEST(CallStack, TimeWithTracingOffBelongsToAPlaceholder) {
  Story story("_start");
  story.call("read");
  const CodePosition after = story.stop();
  story.time += 500;
  story.resume(after);
  EXPECT_EQ(story.ended.samples.at(0).duration, 501U);
  EXPECT_EQ(story.take(), Lines({"_start;read;[untraced]"}));
  EXPECT_EQ(story.now(), "_start;read");
}

TEST(CallStack, AnAddressFilterHidesACalleeButNotItsCallback) {
  Story story("_start");
  story.call("sort");
  const CodePosition after_qsort = story.stop(Branch::call);
  story.resume(story.start("compare"));
  EXPECT_EQ(story.now(), "_start;sort;compare");
  story.stop(Branch::ret);
  story.resume(after_qsort);
  EXPECT_EQ(story.now(), "_start;sort");
}

TEST(CallStack, ASignalHandlerStandsOnTheFunctionThatItInterrupts) {
  for (const bool traces_kernel : {false, true}) {
    Story story("_start");
    const auto through_kernel = [&](const CodePosition* to) {
      const CodePosition back = traces_kernel ? story.interrupt("k_entry") : story.stop();
      traces_kernel ? story.iret(*to) : story.resume(*to);
      return back;
    };
    const CodePosition after = story.call("work");
    const CodePosition handler = story.start("handler");
    const CodePosition interrupted = through_kernel(&handler);
    EXPECT_EQ(story.now(), "_start;work;handler");
    story.ret(story.start("restore"));
    EXPECT_EQ(story.now(), "_start;work;restore");
    through_kernel(&interrupted);
    story.ret(after);
    EXPECT_EQ(story.now(), "_start");
    for (const std::string& call : story.take()) EXPECT_EQ(call.find('?'), std::string::npos) << call;
  }
}

TEST(CallStack, AGapEndsEveryCallAndMarksTheStacksAfterIt) {
  Story story("_start");
  story.call("main");
  story.stack.gap();
  story.resume(story.inside("parse"));
  story.call("next");
  EXPECT_EQ(story.take(), Lines({"_start;main?", "_start?"}));
  EXPECT_EQ(story.now(), "[trace-gap];parse;next");
}

TEST(CallStack, ACallThatSpansAGapIsCountedOnce) {
  Story story("_start");
  story.call("main");
  story.stack.gap();
  story.resume(story.inside("main"));
  story.stack.flush(0, StackEnd::root);
  double calls = 0;
  for (const Sample& call : story.ended.samples) calls += call.count;
  EXPECT_EQ(calls, 2);  // Of _start and of main.
}

TEST(CallStack, ExecStartsAWholeStack) {
  Story story("shell");
  story.call("execve");
  story.stop();
  story.resume(story.start("_start"));
  EXPECT_EQ(story.now(), "_start");
}

TEST(CallStack, AnAbortedTransactionRestoresTheStackFromBeforeIt) {
  Story story("_start");
  story.call("main");
  const CodePosition after_lock = story.call("lock");
  story.stack.begin_transaction();
  story.ret(after_lock);
  story.call("update");
  story.stack.abort_transaction();
  EXPECT_EQ(story.now(), "_start;main;lock");
  EXPECT_EQ(story.take(), Lines());

  story.stand_at(story.inside("lock"));
  story.stack.begin_transaction();
  story.ret(after_lock);
  story.stack.commit_transaction();
  EXPECT_EQ(story.take(), Lines({"_start;main;lock"}));
}

TEST(CallStack, TheChainIsWhatAnUnwinderWouldFind) {
  Story story("_start");
  const CodePosition after_main = story.call("main");
  const CodePosition after_stub = story.call("stub");
  story.jump(story.start("read"));
  const CodePosition interrupted = story.interrupt("k_entry");
  std::vector<ChainLink> chain;
  EXPECT_EQ(story.stack.chain(7, 100, chain), StackEnd::root);
  const std::vector<ChainLink> whole = {
      {7, false}, {interrupted.address, false}, {after_stub.address, true}, {after_main.address, true}};
  EXPECT_EQ(chain, whole);
  EXPECT_EQ(story.stack.chain(7, 4, chain), StackEnd::root);
  EXPECT_EQ(story.stack.chain(7, 2, chain), StackEnd::max_stack);
  EXPECT_EQ(chain.size(), 2U);
}

TEST(CallStack, ALateSampleLacksTheInterruptThatReportedIt) {
  Story story("_start");
  story.call("main");
  story.interrupt("k_entry");
  story.call("k_read");
  story.interrupt("k_nmi");
  story.call("k_overflow");
  std::vector<ChainLink> chain;
  story.stack.late_chain(story.inside("k_read").address, 100, chain);
  EXPECT_EQ(chain.size(), 4U);
  story.stack.late_chain(story.inside("main").address, 100, chain);
  EXPECT_EQ(chain.size(), 2U);
}

TEST(CallStack, HasNoDepthLimit) {
  Story story("_start");
  for (int depth = 0; depth < 300000; ++depth) story.call("descend");
  std::vector<ChainLink> chain;
  EXPECT_EQ(story.stack.chain(1, SIZE_MAX, chain), StackEnd::root);
  EXPECT_EQ(chain.size(), 300001U);
}

TEST(CallStack, OverItsBudgetItWarnsOnceMarksTheStacksAndKeepsCounting) {
  Story story("_start", 4096);
  std::vector<CodePosition> returns(1000);
  for (CodePosition& back : returns) back = story.call("descend");
  EXPECT_EQ(story.stack.end(), StackEnd::budget);
  for (; !returns.empty(); returns.pop_back()) story.ret(returns.back());
  story.stack.flush(0, StackEnd::root);
  double calls = 0;
  for (const Sample& call : story.ended.samples) calls += call.count;
  EXPECT_EQ(calls, 1001);
  EXPECT_EQ(story.profile.notes.size(), 1U);
  EXPECT_LT(story.profile.stacks.size(), 200U);
}

TEST(CallStack, SenselessReturnsOnADeepStackEndInAGap) {
  Story story("_start");
  for (int depth = 0; depth < 20000; ++depth) story.call("descend");
  for (int round = 0; round < 20000; ++round) story.ret(Story::moved(story.start("descend"), 1));
  EXPECT_EQ(story.stack.end(), StackEnd::trace_gap);
}

struct Probes : Story {
  explicit Probes(StackEnd end) : Story("_start") {
    stack.flush(0, end);
    take();
  }
  void enter(const char* name, u64 sp, bool tail = false) {
    stack.enter(++time, start(name).function, sp, tail);
  }
  void leave(const char* name, u64 sp) { stack.leave(++time, start(name).function, sp); }
};

TEST(CallStack, TheStackPointerShowsWhichCallsAreOver) {
  Probes probes(StackEnd::root);
  probes.enter("main", 900);
  probes.enter("parse", 800);
  probes.enter("fail", 700);
  probes.enter("recover", 800);
  EXPECT_EQ(probes.take(), Lines({"main;parse;fail?", "main;parse?"}));
  probes.enter("fail", 700);
  probes.stack.land(++probes.time, 808);
  probes.enter("log", 600);
  probes.enter("write", 600, true);
  probes.leave("write", 600);
  EXPECT_EQ(probes.take(), Lines({"main;recover;fail?", "main;recover?", "main;log;write", "main;log"}));
}

TEST(CallStack, AnExitWithNoEntryCountsOnlyIfEntriesMayHaveBeenMissed) {
  Probes attached(StackEnd::call_unseen);
  attached.leave("serve", 900);
  EXPECT_EQ(attached.take(), Lines({"?[call-unseen];serve"}));
  Probes launched(StackEnd::root);
  launched.leave("fiber", 900);
  EXPECT_EQ(launched.take(), Lines());
}

TEST(ThreadStacks, EachIdleTaskHasAStackAndAThreadKeepsItsOwnAcrossCpus) {
  Story story("_start");
  ThreadStacks stacks(story.replay);
  const ThreadId idle = story.profile.threads.intern(0, 0, "swapper");
  const ThreadId worker = story.profile.threads.intern(5, 6, "worker");
  EXPECT_NE(&stacks.of(idle, 0), &stacks.of(idle, 1));
  EXPECT_EQ(&stacks.of(worker, 0), &stacks.of(worker, 1));
}

TEST(ThreadStacks, AChildInheritsCallsWithoutCountingThemAndExecEndsThem) {
  Story story("_start");
  ThreadStacks stacks(story.replay);
  const ThreadId parent = story.profile.threads.intern(5, 5, "shell");
  const ThreadId child = story.profile.threads.intern(6, 6, "shell");
  stacks.of(parent, 0, StackEnd::root).enter(1, story.start("spawn").function, 900);
  stacks.on_task({TaskEvent::fork, 2, 6, 6, 5, 5}, child);
  stacks.of(child, 0).enter(3, story.start("run").function, 800);
  stacks.on_task({TaskEvent::exec, 4, 6, 6}, child);
  EXPECT_EQ(story.ended.samples.at(1).count, 0);
  stacks.finish();
  EXPECT_EQ(story.take(), Lines({"spawn;run?", "?spawn?", "spawn?"}));
}

// A random program, with the stack that it really has.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed) {}

  void step() {
    const unsigned choice = random_() % 100;
    if (choice < 42) {
      const std::string name = fresh_name();
      truth_.push_back({name, story.call(name)});
    } else if (choice < 50) {
      const std::string name = fresh_name();
      story.jump(story.start(name));
      truth_.push_back({name, {}});
    } else if (choice < 88) {
      return_from(physical_at_or_below(truth_.size() - 1));
    } else if (choice < 91) {
      return_from(physical_at_or_below(known_from_ + random_() % (truth_.size() - known_from_)));
    } else if (choice < 94) {
      truth_.resize(known_from_ + 1 + random_() % (truth_.size() - known_from_));
      story.jump(story.inside(truth_.back().name));
    } else if (choice < 99) {
      story.resume(story.stop());
    } else {
      story.stack.gap();
      known_from_ = truth_.size() - 1;
      has_gap_ = true;
      story.resume(story.inside(truth_.back().name));
    }
  }

  std::string expected() const {
    std::string text = has_gap_ ? "[trace-gap]" : "";
    for (std::size_t i = known_from_; i < truth_.size(); ++i)
      text += (text.empty() ? "" : ";") + truth_[i].name;
    return text;
  }

  Story story{"_start"};

 private:
  struct Frame {
    std::string name;
    CodePosition back;  // None for a tail call.
  };

  // Recursion would leave open which instance a longjmp goes to.
  std::string fresh_name() const { return "f" + std::to_string(truth_.size()); }

  std::size_t physical_at_or_below(std::size_t index) const {
    while (index > 0 && truth_[index].back.address == 0) --index;
    return index;
  }

  void return_from(std::size_t index) {
    const bool skips_unknown_frames =
        index <= known_from_ && index != physical_at_or_below(truth_.size() - 1);
    if (index == 0 || skips_unknown_frames) return;
    story.ret(truth_[index].back);
    truth_.resize(index);
    known_from_ = std::min(known_from_, index - 1);
  }

  std::mt19937 random_;
  std::vector<Frame> truth_{{"_start", {}}};
  std::size_t known_from_ = 0;
  bool has_gap_ = false;
};

TEST(CallStack, FollowsRandomProgramsThroughGapsAndSkippedFrames) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    RandomProgram program(seed);
    for (int step = 0; step < 500; ++step) {
      program.step();
      ASSERT_EQ(program.story.now(), program.expected()) << "seed " << seed << ", step " << step;
    }
    program.story.stack.flush(program.story.time, StackEnd::root);
    u64 own = 0;
    u64 outermost = 0;
    for (const Sample& call : program.story.ended.samples) {
      ASSERT_GE(call.value, 0);
      own += call.value;
      if (program.story.profile.stacks.depth(call.stack) == 1) outermost += call.duration;
    }
    EXPECT_EQ(own, outermost);
  }
}

TEST(CallStack, AnyOrderOfEventsKeepsTheTimesConsistent) {
  std::mt19937 random(8);
  Story story("_start", 2048);
  const Lines names = {"_start", "a", "b", "k_a", "k_b"};
  std::vector<CodePosition> places;
  for (const std::string& name : names)
    for (const u64 offset : {0, 5, 10})
      places.push_back(offset == 0 ? story.start(name) : Story::moved(story.start(name), offset));
  places.push_back({.address = 0, .is_vague = true});
  const auto any = [&] { return places[random() % places.size()]; };
  for (u64 time = 1; time < 100000; ++time) {
    const Branch branch{static_cast<Branch::Kind>(random() % 5), time, any(), any(), any().address};
    switch (random() % 24) {
      case 0: story.stack.stop(branch); break;
      case 1: story.stack.resume(time, any()); break;
      case 2: story.stack.begin_transaction(); break;
      case 3: story.stack.abort_transaction(); break;
      case 4: story.stack.commit_transaction(); break;
      default: story.stack.apply(branch);
    }
  }
  ASSERT_GT(story.ended.samples.size(), 10000U);
  for (const Sample& call : story.ended.samples) ASSERT_LE(static_cast<u64>(call.value), call.duration);
}

}  // namespace
}  // namespace rootward::calls
