// The one interface behind which each collector sits. A collector decides when a stack is taken, and what it
// weighs.
#pragma once

#include "capture/bpf_capture.h"
#include "capture/session.h"
#include "model/stack_quality.h"
#include "resolve/resolver.h"

namespace rootward {

// Once the run has started, the last three are for the walking thread alone: that is, for the records that a
// source queues, and for the calls of Collector.
struct CollectorContext {
  Session& session;
  SharedMaps& maps;
  Resolver& resolver;
  Profile& profile;
  SampleSink& samples;
};

class Collector {
 public:
  // What it needs to know of the runtimes in a launched command.
  enum class Stacks : u8 { none, copied_by_bpf, from_the_kernel };

  virtual ~Collector() = default;

  virtual Stacks stacks() const = 0;

  // Adds its sources to the session, and its events to the profile. `run` outlasts all later calls.
  virtual Result<> attach(CollectorContext& run) = 0;

  // Until this is true, no earlier recording is replaced.
  virtual bool has_results() const { return true; }

  virtual void after_batch() {}

  // Gives all that it has measured until `time`, such as the part of a wait that is over.
  virtual void cut(u64 /*time*/) {}

  // Adds the samples that it holds back, which are about to get new ids. False if it holds other ids too, so
  // that they must all stay as they are.
  virtual bool list_held(std::vector<Sample*>& /*held*/) { return true; }

  // After the last record. `length` is that of the run, in nanoseconds. It may add advice to the profile.
  virtual Result<> finish(const StackQuality& /*of_the_run*/, u64 /*length*/) { return {}; }
};

}  // namespace rootward
