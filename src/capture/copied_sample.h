// A sample with the memory that was copied for it, on its way to the walking thread.
#pragma once

#include "bpf/wire.h"
#include "capture/live_record.h"

namespace rootward {

// A page of a stack, shared by all the samples between which it has not changed.
using SharedPage = std::shared_ptr<const std::array<u8, RW_PAGE>>;

class CopiedSample : public LiveRecord {
 public:
  // Appends memory. Bytes that go on from the last ones extend their segment.
  void add_memory(u64 address, Bytes content);
  void add_hole(u64 address, u64 size);
  void add_page(u64 address, SharedPage page);

  // Make room for so many more.
  void reserve_memory(std::size_t bytes);
  void reserve_pages(std::size_t pages);

  // The copied bytes at `address`, for a source that must correct them; null if they were not copied. They
  // must not cross a page's end, and stay where they are only until the next call.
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
  u32 new_pages = 0;  // Of its shared pages, those that no earlier sample has.

 private:
  struct Extent {
    u64 address;
    std::size_t offset;  // In Storage::bytes, unless it is a shared page.
    std::size_t size;
    SharedPage page;
  };

  struct Storage {
    std::vector<u8> bytes;
    std::vector<Extent> extents;
  };

  Storage& storage();

  std::shared_ptr<Storage> storage_;  // Null until there is memory.
  std::vector<Hole> holes_;
  std::vector<Segment> segments_;
};

}  // namespace rootward
