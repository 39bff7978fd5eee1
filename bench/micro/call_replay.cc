// How fast the call stack replays branches, and what distinct calls cost in memory.
#include <benchmark/benchmark.h>

#include <random>

#include "calls/call_stack.h"

namespace rootward::calls {
namespace {

struct TimeSum final : SampleSink {
  void add(const Sample& sample) override { total += sample.value; }

  i64 total = 0;
};

CodePosition function_start(FrameId function) { return {0x400000 + u64{function} * 0x1000, function, true}; }

Branch call_from(FrameId caller, FrameId callee) {
  const CodePosition from{function_start(caller).address + 16 + callee % 64 * 8, caller};
  return {Branch::call, 0, from, function_start(callee), from.address + 5};
}

Branch return_of(const Branch& call) {
  return {
      Branch::ret, 0, {call.to.address + 0x800, call.to.function}, {call.return_address, call.from.function}};
}

// The processor can predict nothing of a random walk, up to 12 deep, over a call graph of 1,000 functions
// with two callees each.
std::vector<Branch> random_walk(std::size_t events) {
  std::mt19937 random(1);
  std::vector<Branch> walk;
  std::vector<Branch> open;
  while (walk.size() < events || !open.empty()) {
    if (walk.size() < events && open.size() < 12 && (open.empty() || random() % 2 == 0)) {
      const FrameId caller = open.empty() ? 0 : open.back().to.function;
      open.push_back(call_from(caller, 1 + (caller * 7 + random() % 2) % 1000));
      walk.push_back(open.back());
    } else {
      walk.push_back(return_of(open.back()));
      open.pop_back();
    }
  }
  return walk;
}

// A program with loops: every function calls its two callees three times each, four levels deep.
std::vector<Branch> nested_loops() {
  std::vector<Branch> walk;
  std::vector<std::pair<Branch, u32>> open = {{call_from(0, 0), 0}};
  while (open.size() > 1 || open.back().second < 6) {
    auto& [call, made] = open.back();
    if (open.size() <= 4 && made < 6) {
      walk.push_back(call_from(call.to.function, call.to.function * 2 + 1 + made++ / 3));
      open.emplace_back(walk.back(), 0);
    } else {
      walk.push_back(return_of(call));
      open.pop_back();
    }
  }
  return walk;
}

void replay_events(benchmark::State& state, std::vector<Branch> walk) {
  Profile profile;
  TimeSum sink;
  Replay replay{profile, sink};
  CallStack stack(replay, 0);
  u64 time = 0;
  for (Branch& branch : walk) branch.time = ++time;
  // The clock stands still after the first round, which saves the engine no instruction.
  for ([[maybe_unused]] const auto round : state) stack.apply(walk);
  benchmark::DoNotOptimize(sink.total);
  state.SetItemsProcessed(state.iterations() * static_cast<i64>(walk.size()));
  state.counters["paths"] = profile.stacks.size();
}
BENCHMARK_CAPTURE(replay_events, loops, nested_loops());
BENCHMARK_CAPTURE(replay_events, random, random_walk(4096));

// Ten million calls, no two with the same stack.
void distinct_calls(benchmark::State& state) {
  for ([[maybe_unused]] const auto round : state) {
    Profile profile;
    TimeSum sink;
    Replay replay{profile, sink};
    CallStack stack(replay, 0);
    for (FrameId outer = 1; outer <= 2500; ++outer) {
      stack.apply(call_from(0, outer));
      for (FrameId inner = 1; inner <= 4000; ++inner) {
        stack.apply(call_from(outer, inner));
        stack.apply(return_of(call_from(outer, inner)));
      }
      stack.apply(return_of(call_from(0, outer)));
    }
    state.counters["paths"] = profile.stacks.size();
  }
}
BENCHMARK(distinct_calls)->Iterations(1);

}  // namespace
}  // namespace rootward::calls

BENCHMARK_MAIN();
