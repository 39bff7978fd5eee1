#include "capture/copied_sample.h"

namespace rootward {

CopiedSample::Storage& CopiedSample::storage() {
  if (!storage_) storage_ = std::make_shared<Storage>();
  return *storage_;
}

void CopiedSample::reserve_memory(std::size_t more) {
  std::vector<u8>& own = storage().bytes;
  if (own.size() + more > own.capacity()) own.reserve(std::max(own.size() + more, 2 * own.capacity()));
}

void CopiedSample::add_memory(u64 address, Bytes content) {
  auto& [own, extents] = storage();
  if (extents.empty() || extents.back().group || extents.back().address + extents.back().size != address ||
      extents.back().offset + extents.back().size != own.size())
    extents.push_back({address, own.size(), 0, nullptr});
  extents.back().size += content.size();
  own.insert(own.end(), content.begin(), content.end());
}

void CopiedSample::add_pages(u64 address, std::shared_ptr<const PageGroup> group, std::size_t first,
                             std::size_t count) {
  storage().extents.push_back({address, first * RW_PAGE, count * RW_PAGE, std::move(group)});
}

void CopiedSample::add_hole(u64 address, u64 size) {
  if (holes_.empty() || holes_.back().end != address) holes_.push_back({address, address});
  holes_.back().end += size;
}

u8* CopiedSample::memory_at(u64 address, std::size_t size) {
  auto& [own, extents] = storage();
  for (Extent& extent : extents) {
    const u64 offset = address - extent.address;
    if (offset >= extent.size || size > extent.size - offset) continue;
    if (const std::shared_ptr<const PageGroup> group = std::move(extent.group)) {
      const std::size_t first = std::exchange(extent.offset, own.size()) / RW_PAGE;
      for (const auto& page : std::span(*group).subspan(first, extent.size / RW_PAGE))
        own.insert(own.end(), page->begin(), page->end());
    }
    return own.data() + extent.offset + offset;
  }
  return nullptr;
}

void CopiedSample::seal() {
  time = raw.sample.time;
  const std::size_t copied =
      storage_ ? storage_->bytes.size() + storage_->extents.size() * sizeof(Extent) + new_pages * RW_PAGE : 0;
  bytes = sizeof *this + copied + payload.size() + detail.size() +
          (kernel_chain.size() + user_chain.size()) * sizeof(u64) + (later_copy ? later_copy->size() : 0);
}

const RawSample& CopiedSample::linked() {
  raw.kernel_chain = kernel_chain;
  raw.user_chain = user_chain;
  if (!capture) return raw;
  const auto& [own, extents] = storage();
  std::size_t count = 0;
  for (const Extent& extent : extents) count += extent.group ? extent.size / RW_PAGE : 1;
  segments_.resize(count);
  Segment* segment = segments_.data();
  for (const auto& [address, offset, size, group] : extents) {
    if (!group) *segment++ = {address, Bytes(own).subspan(offset, size)};
    for (std::size_t done = 0; group && done < size; done += RW_PAGE)
      *segment++ = {address + done, *(*group)[(offset + done) / RW_PAGE]};
  }
  capture->segments = segments_;
  capture->holes = holes_;
  capture->owner = storage_;
  capture->payload = payload;
  if (later_copy) capture->later.bytes = *later_copy;
  raw.capture = &*capture;
  return raw;
}

}  // namespace rootward
