// A profile: the tables that samples refer to. The samples themselves stream
// through a SampleSink, so that memory grows with distinct stacks only.
#pragma once

#include <map>

#include "model/frame_table.h"
#include "model/label_table.h"
#include "model/stack_end.h"

namespace rootward {

using ThreadId = u32;
using EventId = u16;

constexpr u32 kNoCpu = ~u32{0};

// A thread under one name: an exec or a rename makes a new entry.
struct Thread {
  i32 pid = -1;  // -1 if unknown, like tid.
  i32 tid = -1;
  std::string comm{};  // Empty if the input has none.
  std::string host{};  // Set where a profile may hold the threads of several machines.
};

// Recordings store the numbers of both enums: add new values at the end.
enum class EventKind : u8 { sampled, traced, off_cpu, calls };
enum class Unit : u8 { count, nanoseconds, bytes };

// As in JSON.
std::string_view name_of(EventKind kind);
std::string_view name_of(Unit unit);

struct Event {
  std::string name;
  EventKind kind = EventKind::sampled;
  Unit unit = Unit::count;  // Of a sample's value.
};

struct Sample {
  // Recordings store these bits.
  enum Flag : u8 {
    joined = 1,        // The older frames were not copied at the sample's instant.
    summed = 2,        // Stands for `count` samples that the input had added up.
    runnable = 4,      // Off-CPU: waiting for a CPU, not asleep.
    start_unseen = 8,  // A call that began before the trace, or in a gap.
    end_unseen = 16,   // A call whose return was not seen.
    synthesized = 32,  // Made from a trace, and not a record of the input.
  };

  u64 time = 0;      // Nanoseconds on the recording's clock; 0 if unknown. A call's or wait's start.
  double count = 1;  // Samples, hits or calls. Above 1 where the rate was lowered.
  i64 value = 0;     // The event's own quantity, in its unit, for all of `count`.
  u64 duration = 0;  // Of a call, with its callees.
  StackId stack = kEmptyStack;
  ThreadId thread = 0;
  u32 cpu = kNoCpu;
  EventId event = 0;
  StackEnd end = StackEnd::unverified;
  u8 flags = 0;
  LabelSetId labels = 0;
};

class MeanPeriods;

class SampleSink {
 public:
  virtual ~SampleSink() = default;

  // The profile already holds all that `sample` refers to.
  virtual void add(const Sample& sample) = 0;

  // Like add() for each. A sink that has a quicker way with many samples overrides it.
  virtual void add_all(std::span<const Sample> samples) {
    for (const Sample& sample : samples) add(sample);
  }

  // May follow the last sample. A sink that shows shares of counts corrects those that it has kept.
  virtual void weigh_by_period(const MeanPeriods& /*periods*/) {}
};

class SampleList final : public SampleSink {
 public:
  void add(const Sample& sample) override { samples.push_back(sample); }

  std::vector<Sample> samples;
};

class ThreadTable {
 public:
  ThreadId intern(i32 pid, i32 tid, std::string_view comm, std::string_view host = {});
  const Thread& operator[](ThreadId id) const { return threads_[id]; }
  u32 size() const { return static_cast<u32>(threads_.size()); }

 private:
  std::vector<Thread> threads_;
  StringTable names_;
  HashMap<std::array<u32, 4>, ThreadId> index_;
};

struct Profile {
  FrameTable frames;
  StackTable stacks;
  ThreadTable threads;
  LabelTable labels;
  std::vector<Event> events;

  // Facts about the run: "format", "command", "host", "kernel", "arch", "capture", "started".
  std::map<std::string, std::string> properties;

  u64 lost = 0;                         // Samples that never arrived.
  std::map<std::string, u64> counters;  // Other errors, such as "throttled" or "unknown_records".
  std::vector<std::string> notes;       // Sentences that the user should read with the results.

  EventId intern_event(const Event& event);  // By name.
  void note(std::string text);               // Ignores a repeat.
};

}  // namespace rootward
