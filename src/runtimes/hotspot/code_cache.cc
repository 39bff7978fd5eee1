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
  const u64 array = target.value(layout.statics.heaps);
  const u64 elements = target.value(array + layout.array.data);
  const u32 count = std::min(target.value<u32>(array + layout.array.length), kMostHeaps);
  for (u32 index = 0; index < count; ++index) {
    const u64 address = target.value(elements + index * sizeof(u64));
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
  if (layout_.has_split_nmethods())
    blob.code = {address + field<u32>(header, fields.code_begin),
                 address + field<u32>(header, fields.code_end)};
  else
    blob.code = {field<u64>(header, fields.code_begin), field<u64>(header, fields.code_end)};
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
  const auto pointer = [&](u64 offset) { return field<u64>(header, offset); };
  const auto number = [&](u64 offset) -> u64 { return field<u32>(header, offset); };
  const auto inside = [&](u64 offset) { return blob.address + number(offset); };
  const auto read = [&](u64 begin, u64 end) { return target_.exactly(begin, end - begin); };

  blob.method = pointer(fields.method);
  blob.original_pc_offset = number(fields.original_pc);
  blob.call_stubs = {inside(fields.stubs), blob.code.end};
  if (blob.kind == Blob::wrapper) {
    if (blob.call_stubs.begin <= blob.code.begin) blob.call_stubs = {};
    return true;
  }
  if (blob.call_stubs.contains(inside(fields.exception_handler))) {
    blob.handlers = {inside(fields.exception_handler), blob.code.end};
    blob.call_stubs.end = blob.handlers.begin;
  }

  std::string records;
  if (layout_.has_split_nmethods()) {
    const u64 fixed = pointer(fields.immutable_data);
    const u64 changing = pointer(layout_.blob.mutable_data);
    blob.deopt_handlers = {inside(fields.deopt_handler), inside(fields.deopt_mh_handler)};
    records = read(fixed + number(fields.scopes_pcs), fixed + number(fields.scopes_data));
    blob.debug.scopes = read(fixed + number(fields.scopes_data), fixed + number(fields.immutable_size));
    blob.debug.metadata =
        read(changing + number(layout_.blob.relocation_size), changing + number(fields.mutable_size));
  } else {
    blob.deopt_handlers = {pointer(fields.deopt_handler), pointer(fields.deopt_mh_handler)};
    records = read(inside(fields.scopes_pcs), inside(fields.dependencies));
    blob.debug.scopes = read(pointer(fields.scopes_data), inside(fields.scopes_pcs));
    blob.debug.metadata = read(inside(fields.metadata), pointer(fields.scopes_data));
  }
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
// out, but it has the same five words in each version that we know.
void CodeCache::read_new_routines() {
  enum : u64 { kNext = 0, kName = 16, kBegin = 24, kEnd = 32, kSize = 40 };
  constexpr int kMostRoutines = 4096;
  const u64 known = std::exchange(newest_routine_, target_.value(layout_.statics.stub_descriptions));
  u64 address = newest_routine_;
  for (int count = 0; address != 0 && address != known && count < kMostRoutines; ++count) {
    const std::string entry = target_.exactly(address, kSize);
    const CodeRange code{field<u64>(entry, kBegin), field<u64>(entry, kEnd)};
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
    if (size == 0) return {};
    codelets.push_back(
        {{address, address + size}, target_.c_string(target_.value(address + fields.codelet_description))});
    address += size;
  }
  return codelets;
}

}  // namespace rootward::hotspot
