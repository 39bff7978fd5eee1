#include "capture/live_record.h"

#include <algorithm>

namespace rootward {
namespace {

constexpr u64 kEverything = ~u64{0};

template <class Event, void (EventSink::*kDeliver)(const Event&)>
struct EventRecord final : LiveRecord {
  explicit EventRecord(Event content) : event(std::move(content)) {
    time = event.time;
    bytes = sizeof *this;
  }

  void deliver(EventSink& sink) override { (sink.*kDeliver)(event); }

  Event event;
};

}  // namespace

std::unique_ptr<LiveRecord> live_record(MappingEvent mapping) {
  return std::make_unique<EventRecord<MappingEvent, &EventSink::on_mapping>>(std::move(mapping));
}

std::unique_ptr<LiveRecord> live_record(TaskEvent task) {
  return std::make_unique<EventRecord<TaskEvent, &EventSink::on_task>>(std::move(task));
}

void RecordQueue::add(std::unique_ptr<LiveRecord> record) {
  held_bytes_ += record->bytes;
  held_.push_back(std::move(record));
}

u32 RecordQueue::shedding_factor() const {
  const double used = static_cast<double>(queued_bytes_ + held_bytes_) / static_cast<double>(most_bytes_);
  const double ratio = 0.5 / std::max(1 - used, 1.0 / 16);
  return ratio < 1 ? 1 : 1 + static_cast<u32>(ratio * ratio);
}

void RecordQueue::add_lost(u64 time, u64 samples) {
  defer(time, [this, samples] { listener_->on_lost(samples); });
}

void RecordQueue::add_count(u64 time, std::string counter, u64 amount) {
  defer(time, [this, counter = std::move(counter), amount] { listener_->on_counted(counter, amount); });
}

void RecordQueue::add_note(u64 time, std::string text) {
  defer(time, [this, text = std::move(text)] { listener_->on_note(text); });
}

void RecordQueue::add_unsampled(UnsampledTime unsampled) {
  const u64 time = unsampled.sample.time;
  defer(time, [this, unsampled = std::move(unsampled)] { listener_->on_unsampled(unsampled); });
}

void RecordQueue::release_up_to(u64 time) {
  const auto is_earlier = [](const auto& a, const auto& b) { return a->time < b->time; };
  if (!std::is_sorted(held_.begin(), held_.end(), is_earlier))
    std::stable_sort(held_.begin(), held_.end(), is_earlier);
  const auto end = std::partition_point(held_.begin(), held_.end(),
                                        [&](const auto& record) { return record->time <= time; });
  {
    const std::lock_guard lock(mutex_);
    for (auto record = held_.begin(); record != end; ++record) {
      held_bytes_ -= (*record)->bytes;
      ready_bytes_ += (*record)->bytes;
      ready_.push_back(std::move(*record));
    }
    queued_bytes_ = ready_bytes_ + taken_bytes_;
    if (time != kEverything) ready_up_to_ = time;
  }
  if (end != held_.begin()) changed_.notify_one();
  held_.erase(held_.begin(), end);
}

void RecordQueue::close() {
  release_up_to(kEverything);
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_one();
}

bool RecordQueue::take(LiveRecords& records) {
  records.clear();
  std::unique_lock lock(mutex_);
  taken_bytes_ = 0;
  // The caller has things to do from time to time even when nothing happens.
  changed_.wait_for(lock, std::chrono::milliseconds(100), [&] { return !ready_.empty() || is_closed_; });
  std::swap(records, ready_);
  taken_bytes_ = std::exchange(ready_bytes_, 0);
  taken_up_to_ = ready_up_to_;
  return !records.empty() || !is_closed_;
}

}  // namespace rootward
