// Gathers samples that come one by one, since sinks are quicker with many at a time.
#pragma once

#include <functional>

#include "model/profile.h"

namespace rootward {

// Taking turns seldom also lets the reader and the sink each keep their tables in the processor's cache.
class SampleBatch final : public SampleSink {
 public:
  explicit SampleBatch(SampleSink& next) : next_(next) {}

  void add(const Sample& sample) override {
    samples_.push_back(sample);
    if (samples_.size() == kMostSamples) flush();
  }

  void add_all(std::span<const Sample> samples) override {
    flush();
    next_.add_all(samples);
  }

  // To be called after the last sample too.
  void flush() {
    if (before_flush) before_flush();
    if (!samples_.empty()) next_.add_all(samples_);
    samples_.clear();
  }

  // Completes the profile, for a reader that puts off adding what its samples refer to.
  std::function<void()> before_flush;

 private:
  static constexpr std::size_t kMostSamples = 16384;

  SampleSink& next_;
  std::vector<Sample> samples_;
};

}  // namespace rootward
