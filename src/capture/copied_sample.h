// A sample with the memory that was copied for it, on its way to the walking thread.
#pragma once

#include "bpf/wire.h"
#include "capture/live_record.h"

namespace rootward {

// Pages of stacks, each shared by all the samples between which it has not changed. A sample refers to them
// by groups, so that a deep stack costs it few references.
using Page = std::array<u8, RW_PAGE>;
using PageGroup = std::array<std::shared_ptr<const Page>, 16>;

class CopiedSample : public LiveRecord {
 public:
  // Appends memory. Bytes that go on from the last ones extend their segment.
  void add_memory(u64 address, Bytes content);
  void add_hole(u64 address, u64 size);
  void add_pages(u64 address, std::shared_ptr<const PageGroup> group, std::size_t first, std::size_t count);
  void reserve_memory(std::size_t more);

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
    std::size_t offset;  // In `group` if there is one, else in Storage::bytes.
    std::size_t size;
    std::shared_ptr<const PageGroup> group;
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
