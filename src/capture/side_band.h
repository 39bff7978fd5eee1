// The kernel's records of mappings, forks, execs and exits.
#pragma once

#include <variant>

#include "capture/known_files.h"
#include "capture/source.h"
#include "formats/perf/attribute.h"
#include "os/perf_event.h"
#include "process/process_views.h"

namespace rootward {

// They have rings of their own, so that a flood of samples cannot push them out.
class SideBand final : public Source {
 public:
  static Result<std::unique_ptr<SideBand>> create();

  // One that only passes on what another source has found out.
  static std::unique_ptr<SideBand> without_events();

  // It is on from here, so that nothing is missed before add_running_process().
  Result<> open(const EventScope& scope) override;
  std::vector<int> wakeup_descriptors() const override { return rings_.descriptors(); }
  void drain(RecordQueue& queue) override;
  Result<> on_cpu_online(int cpu) override;

  void add_task(TaskEvent task, RecordQueue& queue);
  void add_mapping(MappingEvent mapping, RecordQueue& queue);

  // Tells what a process looked like before we came.
  void add_running_process(i32 pid, RecordQueue& queue);

  // For events that write no samples, but may be throttled.
  const PerfRings& rings() const { return rings_; }

  // These see each record as soon as it is drained.
  std::function<void(const TaskEvent&)> on_task;
  std::function<void(const MappingEvent&)> on_mapping;

  // Records may be missing between these two times.
  std::function<void(u64 start, u64 end)> on_gap;

  // How often the kernel has throttled the events that use rings().
  u64 throttles() const { return throttles_; }

  // False just after a program has started from known files alone. Its other records, and those of the
  // commands that follow closely, are read together a moment later.
  bool wants_wakeups() const override { return !is_all_known_; }

  // The time of the newest mapping of a file that is not known.
  u64 last_mapping_time() const { return last_mapping_time_; }

  // Whether any process has had code in anonymous memory.
  bool has_seen_jit() const { return has_seen_jit_; }

 private:
  struct Timed {
    u64 time = 0;
    std::variant<TaskEvent, MappingEvent> event;
  };

  SideBand() = default;
  explicit SideBand(PerfRings rings);
  void read_record(Bytes record, RecordQueue& queue);
  void report_gap(u64 start) const;

  PerfRings rings_;
  perf_event_attr attribute_{};
  perf::Attribute layout_;
  std::vector<UniqueFd> events_;
  std::map<std::string, std::weak_ptr<UniqueFd>> open_files_;
  KnownFiles known_files_;
  bool is_all_known_ = false;
  ProcessViews views_;
  std::vector<Timed> round_;
  u64 drained_at_ = 0;
  bool has_seen_jit_ = false;
  bool watches_whole_cpus_ = false;

  u64 last_mapping_time_ = 0;
  u64 throttles_ = 0;
};

}  // namespace rootward
