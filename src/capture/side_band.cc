#include "capture/side_band.h"

#include <fmt/core.h>

#include <cerrno>

#include "base/text.h"
#include "capture/kernel_settings.h"
#include "capture/live_process.h"
#include "formats/perf/records.h"

namespace rootward {

Result<std::unique_ptr<SideBand>> SideBand::create() {
  const u64 bytes = KernelSettings::read().lockable_bytes() ? 128 << 10 : 1 << 20;
  // Woken by every record: a binary must be opened before its process can delete it or exit.
  RW_ASSIGN(PerfRings rings, PerfRings::create(online_cpus(), bytes, 16 << 10, 1));
  return std::unique_ptr<SideBand>(new SideBand(std::move(rings)));
}

SideBand::SideBand(PerfRings rings)
    : rings_(std::move(rings)), attribute_(base_attribute(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY)) {
  attribute_.exclude_kernel = attribute_.exclude_hv = 1;
  attribute_.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  attribute_.sample_id_all = attribute_.mmap = attribute_.mmap2 = attribute_.comm = attribute_.comm_exec =
      attribute_.task = 1;
  // Build ids in mmap records came with Linux 5.12.
  attribute_.build_id = 1;
  if (probe_perf_event(attribute_) == EINVAL) attribute_.build_id = 0;
  layout_ = perf::attribute_of(attribute_);
}

Result<> SideBand::open(const Place& place) {
  attribute_.disabled = place.starts_at_exec;
  RW_ASSIGN(UniqueFd event, open_perf_event(attribute_, place, ""));
  if (!event) return {};
  RW_TRY(rings_.adopt(event.get(), place.cpu));
  events_.push_back(std::move(event));
  return {};
}

void SideBand::add_mapping(MappingEvent mapping, RecordQueue& queue) {
  if (on_mapping) on_mapping(mapping);
  // Queued mappings of one file share a descriptor.
  const FileIdentity& file = mapping.file;
  if (open_files_.size() > 4096)
    std::erase_if(open_files_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<UniqueFd>& shared =
      open_files_[fmt::format("{} {} {} {}", file.build_id, file.device, file.inode, file.path)];
  mapping.opened = shared.lock();
  if (!mapping.opened) shared = mapping.opened = open_mapped_file(mapping);
  if (mapping.opened) last_mapping_time_ = std::max(last_mapping_time_, mapping.time);
  queue.add(live_record(std::move(mapping)));
}

void SideBand::add_running_process(i32 pid, RecordQueue& queue) {
  const std::vector<i32> threads = threads_of(pid);
  for (const i32 tid : threads)
    if (const Result<std::string> comm = read_file(fmt::format("/proc/{}/task/{}/comm", pid, tid)))
      queue.add(live_record(TaskEvent{
          .kind = TaskEvent::rename, .pid = pid, .tid = tid, .comm = comm->substr(0, comm->size() - 1)}));
  // A main thread that has exited shows no mappings.
  std::vector<MapsLine> lines = read_process_maps(pid);
  if (lines.empty() && threads.size() > 1) lines = read_process_maps(threads.back());
  for (MapsLine& line : lines) {
    line.mapping.pid = pid;
    if (line.is_executable) add_mapping(std::move(line.mapping), queue);
  }
}

void SideBand::drain(RecordQueue& queue) {
  rings_.drain([&](Bytes record) {
    switch (perf::parse_header(record.data()).type) {
      case PERF_RECORD_MMAP2:
        if (auto mapping = perf::parse_mapping(layout_, record)) add_mapping(std::move(*mapping), queue);
        break;
      case PERF_RECORD_COMM:
      case PERF_RECORD_FORK:
      case PERF_RECORD_EXIT:
        if (auto task = perf::parse_task(layout_, record)) {
          if (on_task) on_task(*task);
          queue.add(live_record(std::move(*task)));
        }
        break;
      case PERF_RECORD_LOST: lost_records_ += perf::parse_lost(layout_, record); break;
      case PERF_RECORD_THROTTLE: ++throttles_; break;
      // From a thread born between the opening of an event and the attaching of its program.
      case PERF_RECORD_SAMPLE: ++stray_samples_; break;
      default: break;
    }
  });
}

void SideBand::report(Mishaps& mishaps) const {
  mishaps.lost += stray_samples_;
  if (throttles_ > 0) mishaps.counters["throttled"] += throttles_;
  if (lost_records_ == 0) return;
  mishaps.counters["lost_mapping_records"] += lost_records_;
  mishaps.notes.emplace_back(
      "The kernel dropped records of mappings or processes, so some stacks may be truncated or lack names.");
}

}  // namespace rootward
