// Turns a source's events into samples with walked, interned stacks.
#pragma once

#include <functional>

#include "resolve/frame_ids.h"
#include "resolve/process_control.h"
#include "resolve/program_listener.h"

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

  // Until end_batch(), on_sample() holds its samples back, and what they point to must last. They are then
  // walked on up to `threads` threads, and reach the sink in their order. Needs leave_frames_unnamed().
  void begin_batch(unsigned threads);
  void end_batch();

  // What on_sample() would pass to the sink.
  Sample resolve(const RawSample& raw);

  // Adds a sample without a time for each task that is parked in the process just now, on a thread such as
  // "[goroutines]" that has no id. False if there is no such process.
  bool list_parked(i32 pid, u32 max_frames, std::vector<Sample>& found);
  bool has_runtime(i32 pid) const;
  void tell_of_programs(ProgramListener& listener);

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

  // To be called before the first event. The profile then gets no frames: the result says what each id stands
  // for, so that sinks can name those that they need, on any thread.
  const FrameIds& leave_frames_unnamed();

  // Naming many frames in a row is quicker. From now on, a sample may reach the sink before its frames reach
  // the profile. name_frames() adds those that are missing.
  void name_in_batches();
  void name_frames();

  // Makes `entry` stand for time that was not sampled.
  void mark_unsampled(std::string_view reason, Sample& entry);

  // Records of mappings and processes may be missing from here until `end`. A process's samples are
  // then counted as lost until it has been looked at anew, since stale mappings would give wrong stacks.
  void on_gap(u64 end);

  // Becomes true a while after the thread's exit.
  bool has_ended(ThreadId thread) const;

  // Lets go of what a long run has done with: empties the profile's stacks, threads and labels, in which
  // `held` get new ids, and frees the frames that nothing refers to. Gives those. Needs
  // leave_frames_unnamed().
  std::vector<FrameId> sweep(u64 time, std::span<Sample* const> held);

  // Adds the notes about missing binaries and names to the profile.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rootward
