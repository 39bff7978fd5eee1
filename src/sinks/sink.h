// The one interface behind which each destination of a live run's samples sits.
#pragma once

#include "model/profile.h"
#include "resolve/frame_ids.h"

namespace rootward {

// What the ids of a run's samples refer to. Frame ids outlive any file.
struct RunTables {
  const Profile& profile;  // All but the frames. Its losses, counters and notes are those of the run so far.
  const FrameIds& frames;
  SymbolOptions symbols;
};

// After start(), all calls come from the walking thread, in time order, until finish().
class Sink : public SampleSink {
 public:
  static constexpr u64 kNever = ~u64{0};

  // The target is being watched, since `time`. `run` outlasts finish().
  virtual void start(const RunTables& run, u64 time) = 0;

  // A sentence about what happens just now, unlike the notes of the run's profile, which hold throughout.
  virtual void note(const std::string& /*text*/) {}

  // After each batch of samples. Until `has_results`, the run may turn out to have been for nothing.
  virtual void pause(bool /*has_results*/) {}

  // A sink may ask for a moment at which all that collectors have measured is given to it, before cut().
  virtual u64 next_cut() const { return kNever; }
  virtual void cut(u64 /*time*/) {}

  // All ids of stacks, threads and labels are void, and so are those of the `freed` frames.
  virtual void forget_ids(std::span<const FrameId> freed) = 0;

  // Whether it can take no more, having failed or lost its reader. The other sinks go on.
  virtual bool has_ended() const = 0;

  // Completes its output. Adds what the user should know about it, such as missing names, to `notes`.
  virtual Result<> finish(u64 time, std::vector<std::string>& notes) = 0;
};

// Adds the notes that say what the lost samples and the counters of `profile` mean.
void explain_counters(Profile& profile);

}  // namespace rootward
