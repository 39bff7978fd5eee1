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

// Puts the records of all rings into one time order.
//
// A record is stamped a moment before it becomes visible, so each round of
// draining releases only what is older than the round's start by a margin.
class RecordQueue {
 public:
  // For the draining thread.

  // A sample is to be dropped, and counted, while this is false. Mappings never are.
  bool has_room() const { return queued_bytes_ + held_bytes_ < most_bytes_; }
  // A ring is drained in one round, and a record takes more room here than there.
  void make_room_for_ring(u64 ring_bytes) { most_bytes_ = std::max(most_bytes_, 2 * ring_bytes); }
  void add(std::unique_ptr<LiveRecord> record);
  void release_up_to(u64 time);
  void close();

  // For the walking thread. Waits for a round; false once the queue is closed and empty.
  bool take(LiveRecords& records);

  // No record older than this is still to come.
  u64 taken_up_to() const { return taken_up_to_; }

 private:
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
