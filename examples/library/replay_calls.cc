// replay_calls N: traces its own fibonacci(N) through the compiler's -finstrument-functions, then replays
// the trace. It prints each call as it ends, and the innermost three calls at each deepest point yet.
#include <rootward/calls.h>
#include <time.h>

#include <iostream>

#include "own_process.h"

namespace {

struct Event {
  bool is_entry;
  std::uint64_t time, function, stack_pointer;
};

std::vector<Event> trace;
bool tracing = false;

[[gnu::no_instrument_function]] void log_event(bool is_entry, void* function, void* frame) {
  if (!tracing) return;
  tracing = false;  // The vector's own functions are instrumented too.
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  trace.push_back({is_entry, static_cast<std::uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec),
                   reinterpret_cast<std::uint64_t>(function), reinterpret_cast<std::uint64_t>(frame)});
  tracing = true;
}

void print_call(const rootward::Sample& call) {
  const std::vector<rootward::Frame> frames = call.stack().frames();
  std::cout << "call " << frames.front().function() << " depth " << frames.size() << " start " << call.time()
            << " total " << call.duration() << " self " << call.value() << '\n';
}

}  // namespace

extern "C" [[gnu::no_instrument_function]] void __cyg_profile_func_enter(void* function, void* /*caller*/) {
  log_event(true, function, __builtin_frame_address(0));
}

extern "C" [[gnu::no_instrument_function]] void __cyg_profile_func_exit(void* function, void* /*caller*/) {
  log_event(false, function, __builtin_frame_address(0));
}

[[gnu::noipa]] int leaf(int n) { return n; }
[[gnu::noipa]] int fibonacci(int n) { return n < 2 ? leaf(n) : fibonacci(n - 1) + fibonacci(n - 2); }

int main(int argc, char** argv) {
  const int n = argc > 1 ? std::stoi(argv[1]) : 4;
  tracing = true;
  fibonacci(n);
  tracing = false;

  rootward::Process process = own_process();
  rootward::CallReplay replay(process, print_call, rootward::CallReplay::Start::thread_start);
  int depth = 0, deepest = 0;
  for (const Event& event : trace) {
    if (event.is_entry)
      replay.enter(event.time, event.function, event.stack_pointer);
    else
      replay.leave(event.time, event.function, event.stack_pointer);
    depth += event.is_entry ? 1 : -1;
    if (depth <= deepest) continue;
    deepest = depth;
    std::cout << "in";
    for (const rootward::Frame& frame : replay.stack().frames(3)) std::cout << ' ' << frame.function();
    std::cout << '\n';
  }
  replay.finish(trace.back().time);
}
