#include "record/sample_router.h"

#include <algorithm>

#include "os/clock.h"

namespace rootward {
namespace {

constexpr u64 kSweepInterval = 60'000'000'000;

// In records. A walking thread should still find its samples in the cache.
constexpr std::size_t kLargestBatch = 8192;

// A long run can meet any number of programs that each deserve a note.
constexpr std::size_t kMostNotes = 100;

SymbolOptions for_live_processes(SymbolOptions symbols) {
  symbols.search.live = true;
  return symbols;
}

}  // namespace

SampleRouter::SampleRouter(const RunOptions& options, std::span<Collector* const> collectors,
                           std::span<Sink* const> sinks)
    : options_(options),
      collectors_(collectors),
      sinks_(sinks.begin(), sinks.end()),
      resolver_(for_live_processes(options.symbols), profile_, *this),
      tables_{profile_, resolver_.leave_frames_unnamed(), for_live_processes(options.symbols)} {}

void SampleRouter::start(u64 time) {
  for (Sink* sink : sinks_) sink->start(tables_, time);
  find_next_cut();
  next_sweep_ = time + kSweepInterval;
  pause();
}

void SampleRouter::add(const Sample& sample) {
  quality_.add(sample, profile_);
  for (Sink* sink : sinks_) sink->add(sample);
}

void SampleRouter::on_note(const std::string& text) {
  if (passing_.notes.size() < kMostNotes) passing_.note(text);
  for (Sink* sink : sinks_) sink->note(text);
}

void SampleRouter::on_unsampled(const UnsampledTime& time) {
  Sample entry = time.sample;
  entry.thread = profile_.threads.intern(time.thread.pid, time.thread.tid, time.thread.comm);
  resolver_.mark_unsampled(time.reason, entry);
  add(entry);
}

void SampleRouter::walk(Session& session) {
  RecordQueue& queue = session.queue();
  for (LiveRecords records; queue.take(records);) {
    for (std::span left(records); !left.empty();) {
      cut_before(left.front()->time);
      const auto is_before_cut = [this](const auto& record) { return record->time < next_cut_; };
      const std::size_t most = std::min(left.size(), kLargestBatch);
      const std::size_t count =
          std::find_if_not(left.begin(), left.begin() + most, is_before_cut) - left.begin();
      deliver(left.first(count));
      left = left.subspan(count);
    }
    for (Collector* collector : collectors_) collector->after_batch();
    cut_before(queue.taken_up_to());
    if (queue.taken_up_to() >= next_sweep_) sweep(queue.taken_up_to());
    pause();
    retire_ended_sinks(session);
  }
}

void SampleRouter::deliver(std::span<std::unique_ptr<LiveRecord>> records) {
  const unsigned threads = load_.threads();
  const u64 start = monotonic_now();
  resolver_.begin_batch(threads);
  for (std::unique_ptr<LiveRecord>& record : records) {
    record->deliver(resolver_);
    if (threads == 1) record.reset();
  }
  resolver_.end_batch();
  for (std::unique_ptr<LiveRecord>& record : records) record.reset();
  load_.add_work(start, monotonic_now());
}

void SampleRouter::pause() {
  const bool has_results = std::all_of(collectors_.begin(), collectors_.end(),
                                       [](const Collector* each) { return each->has_results(); });
  for (Sink* sink : sinks_) sink->pause(has_results);
}

void SampleRouter::find_next_cut() {
  next_cut_ = Sink::kNever;
  for (const Sink* sink : sinks_) next_cut_ = std::min(next_cut_, sink->next_cut());
}

void SampleRouter::cut_before(u64 time) {
  for (; time >= next_cut_; find_next_cut()) {
    for (Collector* collector : collectors_) collector->cut(next_cut_);
    for (Sink* sink : sinks_)
      if (sink->next_cut() == next_cut_) sink->cut(next_cut_);
    sweep(next_cut_);
  }
}

// Keeps the run's tables from growing with its length.
void SampleRouter::sweep(u64 time) {
  next_sweep_ = time + kSweepInterval;
  if (profile_.notes.size() > kMostNotes)
    profile_.notes.erase(profile_.notes.begin() + kMostNotes / 2, profile_.notes.end() - kMostNotes / 2);
  std::vector<Sample*> held;
  for (Collector* collector : collectors_)
    if (!collector->list_held(held)) return;
  const std::vector<FrameId> freed = resolver_.sweep(time, held);
  for (Sink* sink : sinks_) sink->forget_ids(freed);
}

void SampleRouter::retire_ended_sinks(Session& session) {
  const auto ended = std::find_if(sinks_.begin(), sinks_.end(), [](Sink* sink) { return sink->has_ended(); });
  if (ended == sinks_.end()) return;
  const Result<> finished = (*ended)->finish(monotonic_now(), notes_of_sinks_);
  sinks_.erase(ended);
  find_next_cut();
  if (!finished && !failure_) failure_ = finished.error();
  if (!sinks_.empty()) {
    if (!finished && options_.warn) options_.warn(finished.error().message + "; the other output goes on");
    return;
  }
  session.stop();
  if (!finished) fatal_failure_ = finished.error();
}

Result<RunSummary> SampleRouter::finish(u64 start_time, u64 end_time) {
  for (Collector* collector : collectors_)
    if (const Result<> finished = collector->finish(quality_, end_time - start_time); !finished && !failure_)
      failure_ = finished.error();
  pause();
  for (Sink* sink : sinks_)
    if (const Result<> finished = sink->finish(end_time, notes_of_sinks_); !finished && !failure_)
      fatal_failure_ = failure_ = finished.error();
  if (failure_) return *failure_;

  RunSummary summary{.quality = quality_};
  Profile& facts = summary.facts;
  facts.events = profile_.events;
  facts.properties = profile_.properties;
  facts.lost = profile_.lost;
  facts.counters = profile_.counters;
  facts.notes = profile_.notes;
  for (const std::string& note : passing_.notes) facts.note(note);
  explain_counters(facts);
  for (const std::string& note : notes_of_sinks_) facts.note(note);
  return summary;
}

}  // namespace rootward
