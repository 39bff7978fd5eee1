// What the thread that drains the rings hands to the thread that walks stacks.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "model/events.h"

namespace rootward {

class LiveRecord {
 public:
  virtual ~LiveRecord() = default;

  // Runs on the walking thread, in time order.
  virtual void deliver(EventSink& sink) = 0;

  u64 time = 0;
  std::size_t bytes = 0;  // The memory that it holds.
};

using LiveRecords = std::vector<std::unique_ptr<LiveRecord>>;

std::unique_ptr<LiveRecord> live_record(MappingEvent mapping);
std::unique_ptr<LiveRecord> live_record(TaskEvent task);

// CPU time that the target used and that has no sample.
struct UnsampledTime {
  Sample sample;  // Its time, event, count and value.
  Thread thread;
  std::string_view reason;  // A literal.
};

// Hears what a recording lacks, on the walking thread and in time order.
class LossListener {
 public:
  virtual ~LossListener() = default;

  virtual void on_lost(u64 samples) = 0;
  virtual void on_counted(const std::string& counter, u64 amount) = 0;
  virtual void on_note(const std::string& text) = 0;
  virtual void on_unsampled(const UnsampledTime& time) = 0;
};

// Calls visit(time, part) for times from `start` to `end`, about 10 ms apart, with parts that add up to
// `amount`.
template <class Visit>
void spread_over(u64 start, u64 end, u64 amount, Visit visit) {
  const u64 length = end > start ? end - start : 0;
  const u64 steps = std::min(length / 10'000'000 + 1, amount);
  for (u64 step = 0; step < steps; ++step)
    visit(start + length / steps * step + length / steps / 2,
          amount * (step + 1) / steps - amount * step / steps);
}

// Puts the records of all rings into one time order.
//
// A record is stamped a moment before it becomes visible, so each round of
// draining releases only what is older than the round's start by a margin.
class RecordQueue {
 public:
  // For the draining thread.

  // A sample is to be dropped, and counted, while this is false. Mappings never are.
  bool has_room() const { return queued_bytes_ + held_bytes_ < most_bytes_; }
  // Where samples can stand for each other, one in so many is to be added: 1 until the queue is half full.
  u32 shedding_factor() const;
  // A ring is drained in one round, and a record takes more room here than there.
  void make_room_for_ring(u64 ring_bytes) { most_bytes_ = std::max(most_bytes_, 4 * ring_bytes); }
  void add(std::unique_ptr<LiveRecord> record);
  // Has the walking thread call `action` at `time`. `bytes` is the memory that it holds.
  template <class Action>
  void defer(u64 time, Action action, std::size_t bytes = 0) {
    add(std::make_unique<Deferred<Action>>(time, std::move(action), bytes));
  }
  // These are for the listener.
  void add_lost(u64 time, u64 samples);
  void add_count(u64 time, std::string counter, u64 amount);
  void add_note(u64 time, std::string text);
  void add_unsampled(UnsampledTime unsampled);
  void release_up_to(u64 time);
  u64 released_up_to() const { return ready_up_to_; }
  void close();

  // Before anything is delivered.
  void report_to(LossListener& listener) { listener_ = &listener; }

  // For the walking thread. Waits for a round; false once the queue is closed and empty.
  bool take(LiveRecords& records);

  // No record older than this is still to come.
  u64 taken_up_to() const { return taken_up_to_; }

 private:
  template <class Action>
  struct Deferred final : LiveRecord {
    Deferred(u64 when, Action what, std::size_t held_bytes) : action(std::move(what)) {
      time = when;
      bytes = sizeof *this + held_bytes;
    }

    void deliver(EventSink& /*sink*/) override { action(); }

    Action action;
  };

  LossListener* listener_ = nullptr;
  u64 most_bytes_ = 256 << 20;
  LiveRecords held_;
  std::size_t held_bytes_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  LiveRecords ready_;
  std::size_t ready_bytes_ = 0;
  std::size_t taken_bytes_ = 0;
  std::size_t queued_bytes_ = 0;  // The sum of those two, as the draining thread last saw it.
  u64 ready_up_to_ = 0;
  u64 taken_up_to_ = 0;
  bool is_closed_ = false;
};

}  // namespace rootward
