// Samples that wait to be walked side by side. Each process goes to one thread, in its samples' order.
#pragma once

#include "resolve/stack_builder.h"

namespace rootward {

class WalkBatch {
 public:
  explicit WalkBatch(StackBuilder& builder) : builder_(builder) {}

  // `raw` must last until finish(). `sample` lacks only its stack, its end and its labels.
  void add(const RawSample& raw, ThreadEntry& thread, const Sample& sample);

  // Keeps a sample that needs no walk in its place.
  void add_finished(const Sample& sample) { jobs_.push_back({.sample = sample}); }

  // Finishes a process's samples on this thread, since it is about to change or be asked about a later time.
  void catch_up(ProcessEntry& process);

  // Walks on up to `threads` threads, this one included, and gives `sink` the samples in the order they came.
  void finish(unsigned threads, SampleSink& sink);

 private:
  struct Job {
    const RawSample* raw = nullptr;  // Null once the sample is finished.
    ThreadEntry* thread = nullptr;
    Sample sample;
    StackBuilder::Unfinished rest{};
  };

  void walk(ProcessEntry& process, Walk& scratch);

  StackBuilder& builder_;
  std::vector<Job> jobs_;
  std::vector<ProcessEntry*> processes_;  // Those that have waiting samples.
  Walk scratch_;
};

}  // namespace rootward
