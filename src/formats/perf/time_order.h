// Puts the records of several rings in time order, in bounded memory.
#pragma once

#include <functional>

#include "formats/perf/record_stream.h"

namespace rootward::perf {

// perf copies each CPU's ring to the file in turn, and ends each pass with a
// FINISHED_ROUND record. A ring may have been copied just before an old record
// reached it, but that record is in the next pass:
//
//   round n - 1: ... newest is T | round n: may hold records older than T | later: none older than T
//
// Where rounds are long or missing, records beyond a budget stay in the file and
// only their places are kept. If that is not enough, the oldest are passed on early.
class TimeOrder {
 public:
  using Deliver = std::function<void(const Record&)>;

  // Delivered records have their `user_stack`, and nothing left in the file.
  TimeOrder(Deliver deliver, Damage& damage) : deliver_(std::move(deliver)), damage_(damage) {}

  // `file` is the one that the record's offsets refer to.
  void add(const Record& record, int file);
  void deliver_now(Record record, int file);
  void finish_round();
  void finish();

 private:
  struct Entry {
    u64 time;
    u64 place;  // In the file, or a block's number and an offset in it.
    i32 file;   // -1 if the record is in a block.
    u16 size;
    u16 event;
  };

  struct Block {
    std::unique_ptr<u8[]> bytes;
    std::size_t used = 0;
    std::size_t entries = 0;
  };

  u64 store(const Record& record, int file);
  void deliver(const Entry& entry);
  void sort();
  void deliver_oldest(std::size_t count);
  std::size_t bytes_held() const;

  Deliver deliver_;
  Damage& damage_;

  std::vector<Entry> entries_;
  std::size_t sorted_ = 0;
  u64 newest_ = 0;
  u64 newest_of_last_round_ = 0;
  u64 delivered_early_up_to_ = 0;

  std::vector<Block> blocks_;
  std::vector<u32> free_blocks_;
  u32 current_block_ = 0;
  std::vector<u8> read_buffer_ = std::vector<u8>(1 << 16);
};

}  // namespace rootward::perf
