#include "sinks/live_recording.h"

#include "os/clock.h"
#include "os/wall_clock.h"

namespace rootward {
namespace {

constexpr u64 kFlushInterval = 400'000'000;
constexpr std::size_t kLargestBatch = 1 << 20;

}  // namespace

LiveRecording::LiveRecording(std::unique_ptr<RecordingFile> file, const RunTables& run, u64 time,
                             std::shared_ptr<SharedNamer> namer)
    : run_(run),
      namer_(namer),
      tables_(run),
      lost_before_(run.profile.lost),
      counted_before_(run.profile.counters),
      writer_(std::move(file), std::move(namer)) {
  tables_.profile.properties["started"] = format_wall_time(wall_time_at(time));
}

void LiveRecording::add(const Sample& sample) {
  quality_.add(sample, run_.profile);
  batches_.add(tables_.copy(sample));
  if (batches_.pending_bytes() > kLargestBatch) flush(false);
}

void LiveRecording::pause(bool has_results) {
  const bool publishes = has_results && !is_published_;
  if (publishes || monotonic_now() >= next_flush_) flush(publishes);
}

void LiveRecording::flush(bool publishes) {
  Profile& profile = tables_.profile;
  profile.lost = run_.profile.lost - lost_before_;
  for (const auto& [name, count] : run_.profile.counters) {
    const auto before = counted_before_.find(name);
    if (const u64 added = count - (before != counted_before_.end() ? before->second : 0); added > 0)
      profile.counters[name] = added;
  }
  for (const std::string& note : run_.profile.notes) profile.note(note);
  explain_counters(profile);
  writer_.submit({tables_.take_new_frames(), batches_.take(profile, false), publishes});
  is_published_ |= publishes;
  next_flush_ = monotonic_now() + kFlushInterval;
}

void LiveRecording::close() { flush(false); }

Result<> LiveRecording::finish(std::vector<std::string>& notes) {
  writer_.wait();
  {
    const std::lock_guard lock(namer_->mutex);
    for (const std::string& note : namer_->namer.symbolizer().take_notes()) {
      tables_.profile.note(note);
      notes.push_back(note);
    }
  }
  writer_.write_last(batches_.take(tables_.profile, true));
  return writer_.result();
}

}  // namespace rootward
