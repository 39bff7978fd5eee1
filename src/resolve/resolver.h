// Turns a source's events into samples with walked, interned stacks.
#pragma once

#include <functional>

#include "resolve/frame_ids.h"
#include "resolve/process_control.h"

namespace rootward {

class Resolver final : public EventSink {
 public:
  // Frames are named before the first sample that has them reaches `sink`.
  // Nothing else may add frames to `profile`, except through add_frame().
  Resolver(const SymbolOptions& symbols, Profile& profile, SampleSink& sink,
           const RuntimeList& runtimes = built_in_runtimes());
  ~Resolver() override;

  void on_mapping(const MappingEvent& mapping) override;
  void on_task(const TaskEvent& task) override;
  void on_sample(const RawSample& raw) override;

  // What on_sample() would pass to the sink.
  Sample resolve(const RawSample& raw);

  // For sources that build stacks themselves. `pid` is kKernelPid for kernel addresses.
  FrameId frame_at(i32 pid, u64 address, bool is_return);
  FrameId add_frame(FrameDescription description);
  ThreadId thread(i32 pid, i32 tid);

  struct Code {
    std::shared_ptr<Binary> binary;  // Null if no file is mapped there.
    u64 address = 0;                 // As linked.
    u64 mapping_start = 0;           // In the process, like mapping_end.
    u64 mapping_end = 0;
  };
  Code code_at(i32 pid, u64 address);

  using Namer = SourceNamer;
  void name_with(Namer namer);

  // By default, the processes of a live search are read as they run, and no others are read at all.
  // To be called before the first event, like the next one.
  void read_memory_with(OpenMemory open);

  // Lets runtimes and the walker tell the BPF program what to copy.
  void control_capture_with(ProcessControl& control);

  // From now on frames are not named here: take_pending_frames() hands them to
  // the caller's own FrameNamer, which may run on another thread.
  void defer_naming();
  std::vector<PendingFrame> take_pending_frames();

  // Records of mappings and processes may be missing from here until `end`. A process's samples are
  // then dropped until it has been looked at anew, since stale mappings would give wrong stacks.
  void on_gap(u64 end);
  u64 dropped() const;

  // Becomes true a while after the thread's exit.
  bool has_ended(ThreadId thread) const;

  // To be called before the first frame, if start_over() is to carry any samples.
  void keep_frames();

  // The profile's stacks and threads have been moved to `before`, and its frames will be emptied:
  // all ids count from 0 again. Gives `carried` new ones. Needs defer_naming().
  void start_over(u64 time, const Profile& before, std::span<Sample* const> carried);

  // Adds the notes about missing binaries and names to the profile.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rootward
