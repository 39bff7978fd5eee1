#include "runtimes/hotspot/code_cache.h"

#include <algorithm>

namespace rootward::hotspot {
namespace {

Blob::Kind kind_of_blob(std::string_view name) {
  if (name == "nmethod") return Blob::compiled;
  if (name == "native nmethod") return Blob::wrapper;
  if (name == "Interpreter") return Blob::interpreter;
  if (name == "I2C/C2I adapters" || name == "MethodHandles adapters") return Blob::adapter;
  if (name == "vtable chunks" || name == "InlineCacheBuffer") return Blob::dispatcher;
  return Blob::stub;
}

}  // namespace

CodeCache::CodeCache(const Layout& layout, Target target) : layout_(layout), target_(target) {
  constexpr u32 kMostHeaps = 8;
  const auto& fields = layout.heap;
  std::vector<u64> addresses{target.value(layout.statics.heaps)};
  if (const auto& array = layout.heap_array) {
    const u64 elements = target.value(addresses[0] + array->data);
    addresses.resize(std::min(target.value<u32>(addresses[0] + array->length), kMostHeaps));
    for (u64 index = 0; index < addresses.size(); ++index)
      addresses[index] = target.value(elements + index * sizeof(u64));
  }
  for (const u64 address : addresses) {
    const Heap heap{{target.value(address + fields.memory + fields.low_boundary),
                     target.value(address + fields.memory + fields.high_boundary)},
                    target.value(address + fields.segment_map + fields.low_boundary),
                    target.value<u32>(address + fields.log2_segment)};
    if (heap.memory.begin == 0 || heap.log2_segment > 16) continue;
    bounds_ = {heaps_.empty() ? heap.memory.begin : std::min(bounds_.begin, heap.memory.begin),
               std::max(bounds_.end, heap.memory.end)};
    heaps_.push_back(heap);
  }
}

const Blob* CodeCache::find(u64 address, u64 time) {
  const auto next = blob_by_end_.upper_bound(address);
  Blob* blob = next != blob_by_end_.end() && next->second->code.contains(address) ? next->second : nullptr;
  if (blob == nullptr || time > blob->known_until) {
    const u64 now = std::max(monotonic_now(), time);
    if (blob == nullptr || identity_of(read_header(blob->address)) != blob->identity) {
      // If nothing has taken its place, or the JVM has exited, the sample met the blob that we know.
      std::optional<Blob> found = read_blob(blob_address(address));
      if (found && found->code.contains(address))
        blob = target_.keep(sizeof(Blob) + found->debug.size()) ? add(std::move(*found), time) : nullptr;
    }
    if (blob == nullptr) return nullptr;
    blob->known_until = now;
  }
  return blob->holds_at(time) ? blob : nullptr;
}

Blob* CodeCache::add(Blob blob, u64 time) {
  // The JVM frees only code that has left every stack, so what ran this shortly
  // before the sample may still have been there, and what ran earlier hardly.
  constexpr u64 kRecently = 200'000'000;
  auto old = blob_by_end_.upper_bound(blob.address);
  while (old != blob_by_end_.end() && old->second->address < blob.code.end) {
    if (old->second->known_until + kRecently > time) blob.known_from = monotonic_now();
    *old->second = {};
    old = blob_by_end_.erase(old);
  }
  blob.serial = static_cast<u32>(blobs_.size());
  Blob* added = &blobs_.emplace_back(std::move(blob));
  return blob_by_end_[added->code.end] = added;
}

// A heap has a byte for each segment, which says how far to step back towards the block's first.
u64 CodeCache::blob_address(u64 address) const {
  constexpr u8 kFree = 0xff;
  constexpr int kMostSteps = 1024;
  for (const Heap& heap : heaps_) {
    if (!heap.memory.contains(address)) continue;
    u64 segment = (address - heap.memory.begin) >> heap.log2_segment;
    for (int steps = 0; steps < kMostSteps; ++steps) {
      const u8 back = target_.value<u8>(heap.segment_map + segment);
      if (back == kFree || back > segment) break;
      if (back == 0) return heap.memory.begin + (segment << heap.log2_segment) + layout_.heap.block_size;
      segment -= back;
    }
  }
  return 0;
}

// Empty if the blob's block is free.
std::string CodeCache::read_header(u64 blob) const {
  const u64 before = layout_.heap.block_size;
  std::string block = target_.up_to(blob - before, before + layout_.nmethod.size);
  return field<u8>(block, layout_.heap.block_used) == 1 ? block.erase(0, before) : "";
}

std::array<u64, 4> CodeCache::identity_of(std::string_view header) const {
  const u64 size = field<u32>(header, layout_.blob.size);
  // In other blobs than nmethods these bytes are code, which seldom changes and is then read anew.
  const u64 compile_id = size >= layout_.nmethod.size ? field<u32>(header, layout_.nmethod.compile_id) : 0;
  return {field<u64>(header, layout_.blob.name), size, field<u32>(header, layout_.blob.frame_size),
          compile_id};
}

std::optional<Blob> CodeCache::read_blob(u64 address) const {
  const std::string header = address != 0 ? read_header(address) : "";
  if (header.empty()) return std::nullopt;
  const auto& fields = layout_.blob;
  Blob blob{.name = target_.c_string(field<u64>(header, fields.name)), .address = address};
  blob.kind = kind_of_blob(blob.name);
  blob.identity = identity_of(header);
  blob.code = {fields.code_begin.address(header, address), fields.code_end.address(header, address)};
  blob.frame_complete = blob.code.begin + std::max<i16>(field<i16>(header, fields.frame_complete), 0);
  blob.frame_size = std::clamp(field<i32>(header, fields.frame_size), 0, 1 << 20) * sizeof(u64);
  if (blob.name.empty() || blob.code.begin < address ||
      blob.code.end > address + field<u32>(header, fields.size))
    return std::nullopt;
  if ((blob.kind == Blob::compiled || blob.kind == Blob::wrapper) && !read_nmethod(header, blob))
    return std::nullopt;
  return blob;
}

// Takes all of the debug data at once, as the JVM frees it with the code.
bool CodeCache::read_nmethod(std::string_view header, Blob& blob) const {
  const auto& fields = layout_.nmethod;
  const auto inside = [&](const Locator& locator) { return locator.address(header, blob.address); };
  const auto read = [&](const Extent& extent) {
    const u64 base = inside(extent.base);
    const u64 begin = extent.begin.address(header, base);
    const u64 end = extent.end.width != 0 ? extent.end.address(header, base)
                                          : blob.address + field<u32>(header, layout_.blob.size);
    return target_.exactly(begin, end - begin);
  };

  blob.method = field<u64>(header, fields.method);
  blob.original_pc_offset = field<u32>(header, fields.original_pc);
  blob.call_stubs = {inside(fields.stubs), blob.code.end};
  if (blob.kind == Blob::wrapper) {
    if (blob.call_stubs.begin <= blob.code.begin) blob.call_stubs = {};
    return true;
  }
  blob.deopt_handlers = {inside(fields.deopt_handler), inside(fields.deopt_mh_handler)};
  // The handlers follow the calls' stubs, and not every method has each of them.
  for (const u64 handler : {inside(fields.exception_handler), blob.deopt_handlers[0]})
    if (blob.call_stubs.contains(handler)) blob.call_stubs.end = handler;
  blob.handlers = {blob.call_stubs.end, blob.code.end};

  const std::string records = read(layout_.debug.records);
  blob.debug.scopes = read(layout_.debug.scopes);
  blob.debug.metadata = read(layout_.debug.metadata);
  for (u64 at = 0; at < records.size(); at += std::max<u64>(layout_.pc_desc.size, 8)) {
    const u32 scope = field<u32>(records, at + layout_.pc_desc.scope);
    if (scope != 0) blob.debug.records.push_back({field<u32>(records, at + layout_.pc_desc.pc), scope});
  }
  return identity_of(read_header(blob.address)) == blob.identity;
}

NamedCode CodeCache::routine_at(const Blob& blob, u64 address) {
  if (blob.name.starts_with("StubRoutines")) {
    read_new_routines();
    const auto next = routine_by_end_.upper_bound(address);
    if (next != routine_by_end_.end() && next->second.code.contains(address)) return next->second;
  }
  return {blob.code, blob.name};
}

// StubCodeDesc is a list with the newest first. The exported tables leave it
// out, but it has had the same five words since Java 9. Before, a number preceded the addresses.
void CodeCache::read_new_routines() {
  enum : u64 { kNext = 0, kName = 16, kBegin = 24, kEnd = 32, kSize = 40 };
  const u64 gap = layout_.version == 8 ? sizeof(u64) : 0;
  constexpr int kMostRoutines = 4096;
  const u64 known = std::exchange(newest_routine_, target_.value(layout_.statics.stub_descriptions));
  u64 address = newest_routine_;
  for (int count = 0; address != 0 && address != known && count < kMostRoutines; ++count) {
    const std::string entry = target_.exactly(address, kSize + gap);
    const CodeRange code{field<u64>(entry, kBegin + gap), field<u64>(entry, kEnd + gap)};
    std::string name = target_.c_string(field<u64>(entry, kName));
    if (contains(code.begin) && !name.empty() && target_.keep(name.size()))
      routine_by_end_[code.end] = {code, std::move(name)};
    address = field<u64>(entry, kNext);
  }
}

std::vector<NamedCode> CodeCache::read_codelets() const {
  constexpr std::size_t kMostCodelets = 1024;
  const auto& fields = layout_.queue;
  const u64 queue = target_.value(layout_.statics.interpreter);
  u64 address = target_.value(queue + fields.buffer);
  const u64 end = address + target_.value<u32>(queue + fields.end);
  std::vector<NamedCode> codelets;
  while (address < end && codelets.size() < kMostCodelets) {
    const u32 size = target_.value<u32>(address + fields.codelet_size);
    if (size <= fields.codelet_header) return {};
    codelets.push_back({{address + fields.codelet_header, address + size},
                        target_.c_string(target_.value(address + fields.codelet_description))});
    address += size;
  }
  return codelets;
}

}  // namespace rootward::hotspot
