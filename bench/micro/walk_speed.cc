// Walks this program's own stack, 1,000 frames of five sizes, with a warm cache.
#include <benchmark/benchmark.h>
#include <ucontext.h>
#include <unistd.h>

#include "process/live_process.h"
#include "resolve/process.h"

namespace rootward {
namespace {

void measure_walks(benchmark::State& state) {
  ucontext_t context;
  getcontext(&context);
  Capture capture;
  const greg_t* registers = context.uc_mcontext.gregs;
  capture.registers.pc = registers[REG_RIP];
  capture.registers.set(x86_64::rsp, registers[REG_RSP]);
  capture.registers.set(x86_64::rbp, registers[REG_RBP]);

  Profile profile;
  SharedState shared({.live = true}, profile);
  Process process(shared, getpid());
  Segment stack{capture.registers[x86_64::rsp]};
  for (const auto& [mapping, is_executable] : read_process_maps(getpid())) {
    if (is_executable) process.map(mapping);
    if (mapping.file.path == "[stack]")
      stack.bytes = {reinterpret_cast<const u8*>(stack.address),
                     mapping.start + mapping.length - stack.address};
  }
  capture.segments = {&stack, 1};

  Walk walk;
  for ([[maybe_unused]] const auto iteration : state) walk_stack(process, process.sites(), capture, walk);
  if (walk.end != StackEnd::root) state.SkipWithError("the walk did not reach the root");
  state.counters["frames"] = static_cast<double>(walk.frames.size());
}

using Descend = void (*)(benchmark::State&, unsigned, unsigned);
Descend step_for(unsigned choice);

template <int kSize>
void descend(benchmark::State& state, unsigned depth, unsigned seed) {
  char room[kSize];
  benchmark::DoNotOptimize(&room[0]);
  if (depth == 0)
    measure_walks(state);
  else
    step_for(seed >> 16)(state, depth - 1, seed * 1103515245 + 12345);
  benchmark::DoNotOptimize(&room[0]);
}

Descend step_for(unsigned choice) {
  static constexpr Descend kSteps[] = {descend<16>, descend<48>, descend<96>, descend<160>, descend<240>};
  return kSteps[choice % std::size(kSteps)];
}

void walk_1000_frames(benchmark::State& state) { step_for(0)(state, 1000, 1); }
BENCHMARK(walk_1000_frames);

}  // namespace
}  // namespace rootward

BENCHMARK_MAIN();
