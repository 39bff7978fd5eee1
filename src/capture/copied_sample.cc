#include "capture/copied_sample.h"

namespace rootward {

void CopiedSample::add_memory(u64 address, Bytes content) {
  if (extents_.empty() || extents_.back().address + extents_.back().size != address)
    extents_.push_back({address, memory_->size(), 0});
  extents_.back().size += content.size();
  memory_->insert(memory_->end(), content.begin(), content.end());
}

void CopiedSample::add_hole(u64 address, u64 size) {
  if (holes_.empty() || holes_.back().end != address) holes_.push_back({address, address});
  holes_.back().end += size;
}

u8* CopiedSample::memory_at(u64 address, std::size_t size) {
  for (const Extent& extent : extents_)
    if (const u64 offset = address - extent.address; offset < extent.size && size <= extent.size - offset)
      return memory_->data() + extent.offset + offset;
  return nullptr;
}

void CopiedSample::seal() {
  time = raw.sample.time;
  bytes = sizeof *this + memory_->size() + payload.size() + detail.size() +
          (kernel_chain.size() + user_chain.size()) * sizeof(u64) + (later_copy ? later_copy->size() : 0);
}

const RawSample& CopiedSample::linked() {
  raw.kernel_chain = kernel_chain;
  raw.user_chain = user_chain;
  if (!capture) return raw;
  segments_.clear();
  for (const Extent& extent : extents_)
    segments_.push_back({extent.address, Bytes(*memory_).subspan(extent.offset, extent.size)});
  capture->segments = segments_;
  capture->holes = holes_;
  capture->owner = memory_;
  capture->payload = payload;
  if (later_copy) capture->later.bytes = *later_copy;
  raw.capture = &*capture;
  return raw;
}

}  // namespace rootward
