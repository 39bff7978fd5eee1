#include "resolve/walk_batch.h"

#include <algorithm>
#include <atomic>
#include <thread>

namespace rootward {

void WalkBatch::add(const RawSample& raw, ThreadEntry& thread, const Sample& sample) {
  ProcessEntry& process = *thread.owner;
  if (process.waiting.empty()) {
    processes_.push_back(&process);
    // That looks into files which other processes share.
    process.process->attach_runtimes();
  }
  process.waiting.push_back(static_cast<u32>(jobs_.size()));
  jobs_.push_back({&raw, &thread, sample});
}

void WalkBatch::catch_up(ProcessEntry& process) {
  if (process.waiting.empty()) return;
  for (const u32 index : std::exchange(process.waiting, {})) {
    Job& job = jobs_[index];
    builder_.build(*std::exchange(job.raw, nullptr), *job.thread, true, job.sample);
  }
  std::erase(processes_, &process);
}

void WalkBatch::walk(ProcessEntry& process, Walk& scratch) {
  for (const u32 index : process.waiting) {
    Job& job = jobs_[index];
    builder_.begin(*job.raw, *job.thread, scratch, job.sample, job.rest);
  }
  process.waiting.clear();
}

void WalkBatch::finish(unsigned threads, SampleSink& sink) {
  // The busiest come first, so that the threads end at about the same time.
  std::ranges::sort(processes_, std::greater{},
                    [](const ProcessEntry* each) { return each->waiting.size(); });
  std::atomic<std::size_t> next = 0;
  const auto take_processes = [&](Walk& scratch) {
    for (std::size_t index = next++; index < processes_.size(); index = next++)
      walk(*processes_[index], scratch);
  };
  {
    std::vector<std::jthread> others;
    for (std::size_t count = 1; count < std::min<std::size_t>(threads, processes_.size()); ++count)
      others.emplace_back([&] {
        Walk scratch;
        take_processes(scratch);
      });
    take_processes(scratch_);
  }
  processes_.clear();
  for (Job& job : jobs_) {
    if (job.raw != nullptr) builder_.finish(*job.raw, job.rest, job.sample);
    sink.add(job.sample);
  }
  jobs_.clear();
}

}  // namespace rootward
