// Walking on several threads, against walking on one. The stacks are this process's own, under many ids.
#include <gtest/gtest.h>
#include <ucontext.h>
#include <unistd.h>

#include <random>

#include "process/live_process.h"
#include "record/walking_load.h"
#include "resolve/resolver.h"

namespace rootward {
namespace {

struct OwnStack {
  std::vector<u8> bytes;
  Segment segment;
  Capture capture;
};

__attribute__((noinline, no_sanitize("address"))) void copy_own_stack(const u8* end, OwnStack& into) {
  ucontext_t context;
  ::getcontext(&context);
  Registers& registers = into.capture.registers;
#ifdef __aarch64__
  registers.pc = context.uc_mcontext.pc;
  registers.set(aarch64::fp, context.uc_mcontext.regs[aarch64::fp]);
  const u64 sp = context.uc_mcontext.sp;
  registers.set(aarch64::sp, sp);
#else
  registers.pc = context.uc_mcontext.gregs[REG_RIP];
  registers.set(x86_64::rbp, context.uc_mcontext.gregs[REG_RBP]);
  const u64 sp = context.uc_mcontext.gregs[REG_RSP];
  registers.set(x86_64::rsp, sp);
#endif
  into.bytes.resize(reinterpret_cast<u64>(end) - sp);
  u8* to = into.bytes.data();
  for (const auto* from = reinterpret_cast<const volatile u8*>(sp); from < end; ++from) *to++ = *from;
  into.segment = {sp, into.bytes};
  into.capture.segments = {&into.segment, 1};
}

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) int copy_at_depth(int depth, const u8* end, OwnStack& into) {
  if (depth == 0) copy_own_stack(end, into);
  return depth == 0 ? 0 : copy_at_depth(depth - 1, end, into) + 1;
}

// Each sample's thread, its end, and where its frames are, after a run with forks, execs, exits and new code.
std::vector<std::string> run_with(unsigned threads, std::span<const OwnStack> stacks) {
  constexpr i32 kFirstPid = 5'000'000;
  constexpr i32 kProcesses = 12;
  Profile profile;
  profile.intern_event({"cycles"});
  SampleList list;
  Resolver resolver({.search = {.live = true}}, profile, list);
  const FrameIds& frames = resolver.leave_frames_unnamed();
  const std::vector<MappingEvent> mappings = describe_running_process(::getpid()).mappings;
  const auto map_all = [&](i32 pid) {
    for (MappingEvent mapping : mappings) {
      mapping.pid = pid;
      resolver.on_mapping(mapping);
    }
  };
  for (i32 pid = kFirstPid; pid < kFirstPid + kProcesses; ++pid) map_all(pid);

  std::mt19937 random(1);
  const u64 kernel_chain[] = {0xffffffff81000010, 0xffffffff81000020};
  u64 time = 0;
  for (int batch = 0; batch < 10; ++batch) {
    std::deque<RawSample> raws;
    resolver.begin_batch(threads);
    for (int step = 0; step < 200; ++step) {
      const auto pid = static_cast<i32>(kFirstPid + random() % kProcesses);
      const auto other = static_cast<i32>(kFirstPid + random() % kProcesses);
      time += 5'000'000;
      switch (random() % 60) {
        case 0: resolver.on_task({TaskEvent::exec, time, pid, pid, 0, 0, std::to_string(time)}); break;
        case 1: resolver.on_task({TaskEvent::fork, time, pid, pid, other, other}); break;
        case 2: resolver.on_task({TaskEvent::exit, time, pid, pid}); break;
        case 3:
        case 4:
        case 5: map_all(pid); break;
        case 6:
          resolver.on_sample(
              {.sample = {.time = time}, .pid = pid, .tid = pid, .kernel_chain = kernel_chain});
          break;
        default:
          raws.push_back({.sample = {.time = time},
                          .pid = pid,
                          .tid = pid,
                          .kernel_chain = std::span(kernel_chain).first(random() % 3),
                          .capture = &stacks[random() % stacks.size()].capture});
          resolver.on_sample(raws.back());
      }
    }
    resolver.end_batch();
  }

  std::vector<std::string> texts;
  for (const Sample& sample : list.samples) {
    const Thread& thread = profile.threads[sample.thread];
    std::string& text =
        texts.emplace_back(std::to_string(sample.time) + " " + thread.comm + " " +
                           std::to_string(thread.pid) + " " + std::to_string(int(sample.end)));
    for (StackId node = sample.stack; node != kEmptyStack; node = profile.stacks.parent(node)) {
      const PendingFrame& frame = frames[profile.stacks.frame(node)];
      const auto* in_binary = std::get_if<BinaryFrame>(&frame);
      text += in_binary != nullptr ? ";" + std::to_string(in_binary->code.address)
                                   : " " + std::to_string(frame.index());
    }
  }
  return texts;
}

TEST(WalkBatch, SeveralThreadsGiveWhatOneDoesInTheSameOrder) {
  std::vector<OwnStack> stacks(20);
  for (int depth = 0; OwnStack & stack : stacks)
    copy_at_depth(depth += 3, static_cast<const u8*>(__builtin_frame_address(0)), stack);
  const std::vector<std::string> alone = run_with(1, stacks);
  EXPECT_GT(std::ranges::count_if(alone,
                                  [](const std::string& text) { return std::ranges::count(text, ';') > 30; }),
            300);
  EXPECT_EQ(run_with(4, stacks), alone);
}

TEST(WalkingLoad, FollowsHowMuchOfTheTimeWalkingTakes) {
  WalkingLoad load(16);
  u64 now = 1;
  // So many threads' worth of work comes in, in rounds of 10 ms.
  const auto threads_under = [&](double demand) {
    for (int round = 0; round < 500; ++round) {
      const auto busy = static_cast<u64>(1e7 * demand / load.threads());
      load.add_work(now, now + busy);
      now += std::max<u64>(busy, 10'000'000);
    }
    return load.threads();
  };
  EXPECT_EQ(threads_under(0.3), 1U);
  EXPECT_GE(threads_under(3), 6U);
  EXPECT_EQ(threads_under(100), 15U);
  EXPECT_EQ(threads_under(0.05), 1U);
}

}  // namespace
}  // namespace rootward
