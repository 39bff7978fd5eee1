#include "output/call_order.h"

#include <algorithm>

#include "analysis/sample_time.h"

namespace rootward {

std::vector<ThreadSamples> split_by_thread(const Profile& profile, std::span<const Sample> samples) {
  std::vector<ThreadSamples> threads;
  HashMap<u64, u32> numbers;
  for (const Sample& sample : samples) {
    const auto [number, is_new] = numbers.insert(thread_key(profile, sample));
    if (is_new) {
      *number = static_cast<u32>(threads.size());
      threads.emplace_back();
    }
    threads[*number].thread = sample.thread;
    threads[*number].samples.push_back(&sample);
  }
  return threads;
}

void order_by_start(const StackTable& stacks, std::vector<const Sample*>& calls) {
  // A call's callees are the run of deeper calls that ended just before it.
  std::vector<std::size_t> run_start(calls.size());
  for (std::size_t index = 0; index < calls.size(); ++index) {
    const Sample& call = *calls[index];
    std::size_t start = index;
    while (start > 0 && stacks.depth(calls[start - 1]->stack) > stacks.depth(call.stack) &&
           calls[start - 1]->time >= call.time)
      start = run_start[start - 1];
    run_start[index] = start;
  }
  // Before a call come its callers, and the calls that ended before its run.
  std::vector<const Sample*> ordered(calls.size());
  std::vector<std::size_t> callers;
  for (std::size_t index = calls.size(); index-- > 0;) {
    while (!callers.empty() && run_start[callers.back()] > index) callers.pop_back();
    ordered[run_start[index] + callers.size()] = calls[index];
    callers.push_back(index);
  }
  std::stable_sort(ordered.begin(), ordered.end(),
                   [](const Sample* a, const Sample* b) { return a->time < b->time; });
  calls = std::move(ordered);
}

}  // namespace rootward
