// The hook through which branch records and hardware traces become stacks.
#pragma once

#include "formats/perf/file_info.h"

namespace rootward::perf {

// An AUXTRACE record: a piece of one CPU's or thread's hardware trace.
struct AuxTrace {
  // The trace's bytes, fewer than `size` if the file is cut off. May be called
  // at any time until Observer::finish() returns.
  std::string read() const;

  u64 size = 0;
  u64 offset = 0;  // In the AUX area, as in the AUX records.
  u64 reference = 0;
  u32 index = 0;  // Of the ring.
  i32 tid = -1;
  u32 cpu = kNoCpu;

  int file = -1;  // Where the bytes are; from a pipe, they are in `held`.
  u64 file_offset = 0;
  std::string held{};
};

class Observer {
 public:
  virtual ~Observer() = default;

  // These two come as soon as they are read, and so ahead of the events of
  // their time. The first gets AUXTRACE_INFO, TIME_CONV, ID_INDEX and the like.
  virtual void on_tool_record(u32 /*type*/, Bytes /*record*/) {}
  virtual void on_aux_trace(AuxTrace&& /*trace*/) {}

  // Every kernel record, in time order, before it takes effect: so AUX, ITRACE_START
  // and SWITCH, but also MMAP, COMM, EXIT and SAMPLE. `time` is 0 if it has none.
  virtual void on_kernel_record(const Attribute& /*attribute*/, u32 /*type*/, u64 /*time*/,
                                Bytes /*record*/) {}

  // After on_kernel_record(), and with the build id filled in.
  virtual void on_mapping(const MappingEvent& /*mapping*/) {}
  virtual void on_task(const TaskEvent& /*task*/) {}

  // May change `raw`, the sample that is about to be passed on. False drops it.
  virtual bool on_sample(const Attribute& /*attribute*/, const SampleRecord& /*record*/, RawSample& /*raw*/) {
    return true;
  }

  virtual void finish() {}
};

}  // namespace rootward::perf
