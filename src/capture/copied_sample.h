// A sample with the memory that was copied for it, on its way to the walking thread.
#pragma once

#include "capture/live_record.h"

namespace rootward {

class CopiedSample : public LiveRecord {
 public:
  // Appends memory. Bytes that go on from the last ones extend their segment.
  void add_memory(u64 address, Bytes content);
  void add_hole(u64 address, u64 size);
  void reserve_memory(std::size_t more) { memory_->reserve(memory_->size() + more); }

  // The copied bytes at `address`, for a source that must correct them; null if they were not copied.
  u8* memory_at(u64 address, std::size_t size);

  // Fills in `time` and `bytes`.
  void seal();

  // `raw` with its spans set; they last as long as this object.
  const RawSample& linked();
  void deliver(EventSink& sink) override { sink.on_sample(linked()); }

  RawSample raw;
  std::optional<Capture> capture;
  std::vector<u64> kernel_chain;
  std::vector<u64> user_chain;
  std::vector<u8> payload;
  std::vector<u8> detail;  // The source's own.
  std::shared_ptr<const std::vector<u8>> later_copy;

 private:
  struct Extent {
    u64 address;
    std::size_t offset;
    std::size_t size;
  };

  std::shared_ptr<std::vector<u8>> memory_ = std::make_shared<std::vector<u8>>();
  std::vector<Extent> extents_;
  std::vector<Hole> holes_;
  std::vector<Segment> segments_;
};

}  // namespace rootward
