// The resolver on this very process, whose functions and mappings are at hand.
#include <gmock/gmock.h>
#include <unistd.h>

#include "process/live_process.h"
#include "resolve/resolver.h"
#include "unwind/frame_rule.h"

extern "C" {
__attribute__((noinline)) int a_leaf() { return getpid(); }
__attribute__((noinline)) int another_leaf() { return getppid(); }
__attribute__((noinline)) void* where_it_returns() { return __builtin_return_address(0); }
__attribute__((noinline)) int a_caller(void** returns_to) {
  *returns_to = where_it_returns();
  return 1;
}
}

namespace rootward {
namespace {

constexpr u64 kJitCode = 0x10000;

template <class Pointer>
u64 address_of(Pointer pointer) {
  return reinterpret_cast<u64>(pointer);
}

class OwnProcess : public testing::Test {
 protected:
  OwnProcess() {
    profile_.intern_event({"cycles"});
    for (const MappingEvent& mapping : describe_running_process(::getpid()).mappings)
      resolver_.on_mapping(mapping);
  }

  // At the first instruction of a_leaf, as if a_caller had called it.
  Sample sample_with_event_at(u64 precise_pc) {
    void* returns_to = nullptr;
    a_caller(&returns_to);
    const u64 word = address_of(returns_to);
    const Segment stack{0x7000, {reinterpret_cast<const u8*>(&word), sizeof word}};
    Capture capture{.segments = {&stack, 1}};
    capture.registers.pc = address_of(a_leaf);
    capture.registers.set(abi_of(kHostArch).sp, stack.address);
    if (kHostArch == Arch::aarch64) capture.registers.set(aarch64::lr, word);
    return resolver_.resolve(
        {.pid = ::getpid(), .tid = ::getpid(), .capture = &capture, .precise_pc = precise_pc});
  }

  FrameId frame_at(u64 address) { return resolver_.frame_at(::getpid(), address, false); }

  Profile profile_;
  SampleList samples_;
  Resolver resolver_{{.search = {.live = true}}, profile_, samples_};
  const FrameIds& frames_ = resolver_.leave_frames_unnamed();
};

TEST_F(OwnProcess, APreciseEventInTheSameFunctionMovesTheLeaf) {
  const Sample plain = sample_with_event_at(0);
  const Sample precise = sample_with_event_at(address_of(a_leaf) + 4);
  EXPECT_EQ(profile_.stacks.depth(plain.stack), 2U);
  EXPECT_EQ(profile_.stacks.frame(precise.stack), frame_at(address_of(a_leaf) + 4));
  EXPECT_EQ(profile_.stacks.parent(precise.stack), profile_.stacks.parent(plain.stack));
}

TEST_F(OwnProcess, APreciseEventInTheCallerDropsTheCallThatFollowed) {
  const Sample precise = sample_with_event_at(address_of(a_caller));
  EXPECT_EQ(profile_.stacks.frame(precise.stack), frame_at(address_of(a_caller)));
  EXPECT_EQ(profile_.stacks.depth(precise.stack), 1U);
  EXPECT_NE(precise.end, StackEnd::skid);
}

TEST_F(OwnProcess, APreciseEventInAFunctionThatHasReturnedGetsNoCallers) {
  const Sample precise = sample_with_event_at(address_of(another_leaf));
  EXPECT_EQ(profile_.stacks.frame(precise.stack), frame_at(address_of(another_leaf)));
  EXPECT_EQ(profile_.stacks.depth(precise.stack), 1U);
  EXPECT_EQ(precise.end, StackEnd::skid);
}

TEST_F(OwnProcess, ASweepFreesOnlyTheFramesThatNothingRefersTo) {
  constexpr i32 kGone = 0x3ffff0;
  const FrameId in_binary = frame_at(address_of(a_leaf));
  const FrameId of_living = frame_at(kJitCode);
  const u64 chains[][1] = {{kJitCode + 1}, {kJitCode + 2}};
  const Sample done = resolver_.resolve({.pid = kGone, .tid = kGone, .user_chain = chains[0]});
  Sample held = resolver_.resolve({.pid = kGone, .tid = kGone, .user_chain = chains[1]});
  const FrameId of_done = profile_.stacks.frame(done.stack);
  const FrameId of_held = profile_.stacks.frame(held.stack);
  resolver_.on_task({.kind = TaskEvent::exit, .time = 1, .pid = kGone, .tid = kGone});
  resolver_.on_task({.kind = TaskEvent::rename, .time = 1'000'000'000, .pid = ::getpid(), .tid = ::getpid()});

  EXPECT_THAT(resolver_.sweep(0, std::array{&held}), testing::ElementsAre(of_done));
  EXPECT_EQ(profile_.stacks.size(), 2U);
  EXPECT_EQ(profile_.stacks.frame(held.stack), of_held);
  EXPECT_EQ(profile_.threads[held.thread].tid, kGone);
  EXPECT_EQ(frame_at(address_of(a_leaf)), in_binary);
  EXPECT_EQ(frame_at(kJitCode), of_living);
  EXPECT_EQ(frame_at(kJitCode + 3), of_done);
  EXPECT_EQ(std::get<FrameDescription>(frames_[of_done]).address, kJitCode + 3);
}

}  // namespace
}  // namespace rootward
