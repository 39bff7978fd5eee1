// Collects a file's BTS or PT trace and the records that explain it, and decodes it at the end.
//
// A trace reaches the file long after the records of its time, so those are kept and
// played to the resolver a second time, in step with the trace.
#pragma once

#include <variant>

#include "base/byte_reader.h"
#include "formats/perf/trace_info.h"
#include "hwtrace/intel_pt.h"

namespace rootward::branches {

class HardwareTrace {
 public:
  HardwareTrace(const perf::FileInfo& file, const calls::Itrace& itrace) : file_(file), itrace_(itrace) {}

  // Whether an AUXTRACE_INFO record has announced a trace.
  bool is_present() const { return !info_.empty(); }

  void set_info(Bytes record);
  void add_trace(perf::AuxTrace trace);
  void add_record(const perf::Attribute& attribute, u32 type, Bytes record);
  void add_mapping(const MappingEvent& mapping);
  void add_task(const TaskEvent& task);

  // True if the sample was kept, to be given a stack from the trace.
  bool keep_sample(const RawSample& raw, u64 address);

  void decode(Resolver& resolver, Profile& profile, SampleSink& sink);

 private:
  struct Switch {
    u32 cpu;
    i32 pid;
    i32 tid;
  };

  struct KeptSample {
    Sample sample;
    i32 pid;
    i32 tid;
    u64 address;
  };

  struct Record {
    u64 time = 0;
    std::variant<Switch, KeptSample, TaskEvent, std::unique_ptr<MappingEvent>> content;
  };

  struct Lane {
    const AuxQueue* queue;
    std::unique_ptr<Follower> follower;
    std::unique_ptr<TraceDecoder> decoder;
  };

  u64 info(perf::TraceInfo index) const { return index < info_.size() ? info_[index] : 0; }
  template <class Content>
  void keep(u64 time, Content content);
  AuxQueue& queue_of(u32 cpu, i32 tid);
  void add_progress(const perf::Origin& origin, ByteReader body);
  PtSettings pt_settings() const;
  void adapt_period(const PtSettings& settings, Profile& profile);
  void run_lanes_until(u64 limit);
  void apply(const Record& record, TraceContext& context);
  void apply(const TaskEvent& task, TraceContext& context);
  bool map_early(i32 pid, u64 address, Resolver& resolver) const;

  const perf::FileInfo& file_;
  calls::Itrace itrace_;
  u32 kind_ = 0;
  bool has_times_ = false;
  std::vector<u64> info_;
  std::map<u64, AuxQueue> queues_;
  std::map<i32, i32> pids_;  // By tid.
  std::deque<Record> records_;
  std::size_t next_record_ = 0;
  std::vector<Lane> lanes_;
};

}  // namespace rootward::branches
