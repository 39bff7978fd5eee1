#include "capture/copied_sample.h"

namespace rootward {
namespace {

template <class Element>
void reserve_more(std::vector<Element>& elements, std::size_t more) {
  if (elements.size() + more > elements.capacity())
    elements.reserve(std::max(elements.size() + more, 2 * elements.capacity()));
}

}  // namespace

CopiedSample::Storage& CopiedSample::storage() {
  if (!storage_) storage_ = std::make_shared<Storage>();
  return *storage_;
}

void CopiedSample::reserve_memory(std::size_t bytes) { reserve_more(storage().bytes, bytes); }

// The ends of the stack take an extent each.
void CopiedSample::reserve_pages(std::size_t pages) { reserve_more(storage().extents, pages + 2); }

void CopiedSample::add_memory(u64 address, Bytes content) {
  auto& [own, extents] = storage();
  if (extents.empty() || extents.back().page || extents.back().address + extents.back().size != address ||
      extents.back().offset + extents.back().size != own.size())
    extents.push_back({address, own.size(), 0, nullptr});
  extents.back().size += content.size();
  own.insert(own.end(), content.begin(), content.end());
}

void CopiedSample::add_page(u64 address, SharedPage page) {
  storage().extents.push_back({address, 0, RW_PAGE, std::move(page)});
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
    if (const SharedPage page = std::move(extent.page)) {
      extent.offset = own.size();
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
  segments_.clear();
  const auto& [own, extents] = storage();
  segments_.reserve(extents.size());
  for (const Extent& extent : extents)
    segments_.push_back(
        {extent.address, extent.page ? Bytes(*extent.page) : Bytes(own).subspan(extent.offset, extent.size)});
  capture->segments = segments_;
  capture->holes = holes_;
  capture->owner = storage_;
  capture->payload = payload;
  if (later_copy) capture->later.bytes = *later_copy;
  raw.capture = &*capture;
  return raw;
}

}  // namespace rootward
