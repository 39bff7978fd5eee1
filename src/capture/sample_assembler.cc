#include "capture/sample_assembler.h"

#include "base/byte_reader.h"
#include "capture/processor.h"

namespace rootward {
namespace {

// No sample takes so long to send.
constexpr u64 kLongestAssembly = 1'000'000'000;

Capture capture_of(const rw_sample& header) {
  Capture capture;
  host::read_registers(header, capture);
  capture.tls_base = header.tls_base;
  capture.beyond_copy = (header.flags & RW_OVER_BUDGET) != 0 ? StackEnd::budget : StackEnd::unreadable;
  capture.open_ended = (header.flags & RW_OPEN_ENDED) != 0;
  return capture;
}

void read_memory_piece(Bytes record, CopiedSample& sample) {
  u64 address = load<rw_memory>(record.data()).address;
  sample.reserve_memory(record.size());
  for (ByteReader in(record.subspan(sizeof(rw_memory))); !in.at_end();) {
    const auto size = in.read<u32>();
    const bool is_valid = in.read<u32>() != 0;
    const Bytes content = in.take(size);
    if (is_valid)
      sample.add_memory(address, content);
    else
      sample.add_hole(address, size);
    address += size;
  }
}

template <class Element>
void append_piece(Bytes record, std::vector<Element>& to) {
  const std::size_t count =
      std::min<u64>(load<rw_bytes>(record.data()).size, record.size() - sizeof(rw_bytes)) / sizeof(Element);
  const auto* first = reinterpret_cast<const Element*>(record.data() + sizeof(rw_bytes));
  to.insert(to.end(), first, first + count);
}

}  // namespace

bool SampleAssembler::add(Bytes record) {
  const auto piece = load<rw_piece>(record.data());
  turn_to(piece);
  CopiedSample& sample = *current_.sample;
  switch (piece.type) {
    case RW_SAMPLE: return true;
    case RW_MEMORY: read_memory_piece(record, sample); break;
    case RW_PATCH: host::apply_patch(load<rw_patch>(record.data() + sizeof(rw_bytes)), sample); break;
    case RW_KERNEL: append_piece(record, sample.kernel_chain); break;
    case RW_PAYLOAD: append_piece(record, sample.payload); break;
    case RW_DETAIL: append_piece(record, sample.detail); break;
    default: add_pages(record);
  }
  ++current_.pieces;
  return false;
}

void SampleAssembler::turn_to(const rw_piece& piece) {
  const Key key{piece.global_tid, piece.time};
  if (current_.sample && current_.key == key) return;
  if (current_.sample) {
    interruptions_.push_back(current_.key);
    Assembly& kept = interrupted_[current_.key];
    kept = std::move(current_);
  }
  for (; !interruptions_.empty() && interruptions_.front()[1] + kLongestAssembly < piece.time;
       interruptions_.pop_front())
    interrupted_.erase(interruptions_.front());
  if (Assembly* begun = interrupted_.size() != 0 ? interrupted_.find(key) : nullptr) {
    current_ = std::move(*begun);
    interrupted_.erase(key);
  } else {
    current_ = {key, 0, std::make_unique<CopiedSample>()};
  }
}

void SampleAssembler::add_pages(Bytes record) {
  constexpr u64 kGroupSize = std::tuple_size_v<PageGroup>;
  const auto pages = load<rw_pages>(record.data());
  CopiedSample& sample = *current_.sample;
  if (pages.piece.type == RW_ABSENT_PAGES) return sample.add_hole(pages.address, pages.count * RW_PAGE);
  if (pages.cpu >= mirrors_.size()) mirrors_.resize(pages.cpu + 1);
  auto& mirror = mirrors_[pages.cpu];
  if (mirror.empty()) {
    // The program's slots start as zeros too.
    PageGroup zeros;
    zeros.fill(std::make_shared<const Page>());
    mirror.assign(mirror_slots_ / kGroupSize, std::make_shared<const PageGroup>(zeros));
  }
  if (pages.piece.type == RW_NEW_PAGE) {
    auto changed = std::make_shared<PageGroup>(*mirror[pages.slot / kGroupSize]);
    (*changed)[pages.slot % kGroupSize] =
        std::make_shared<const Page>(*reinterpret_cast<const Page*>(record.data() + sizeof pages));
    mirror[pages.slot / kGroupSize] = std::move(changed);
    ++sample.new_pages;
  }
  for (u64 done = 0; done < pages.count;) {
    const u64 slot = (pages.slot + done) & (mirror_slots_ - 1);
    const u64 count = std::min<u64>(pages.count - done, kGroupSize - slot % kGroupSize);
    sample.add_pages(pages.address + done * RW_PAGE, mirror[slot / kGroupSize], slot % kGroupSize, count);
    done += count;
  }
}

std::unique_ptr<CopiedSample> SampleAssembler::finish(const rw_sample& header) {
  std::unique_ptr<CopiedSample> sample = std::move(current_.sample);
  if (current_.pieces != header.pieces) return nullptr;
  complete(header, *sample);
  return sample;
}

void SampleAssembler::complete(const rw_sample& header, CopiedSample& sample) const {
  RawSample& raw = sample.raw;
  raw.pid = static_cast<i32>(header.pid);
  raw.tid = static_cast<i32>(header.tid);
  raw.sample.time = header.piece.time;
  raw.sample.cpu = header.cpu;
  raw.sample.count = header.weight;
  const bool has_user_side = (header.flags & RW_HAS_USER_SIDE) != 0;
  if (has_user_side) sample.capture = capture_of(header);
  if (!has_user_side || (header.flags & RW_IN_EXEC) != 0) raw.chain_end = StackEnd::kernel_only;
  if ((header.flags & RW_FOREIGN) != 0) {
    raw.pid = raw.tid = -1;
    raw.chain_end = StackEnd::no_binary;
  }
  const bool in_kernel = static_cast<i64>(header.event_pc) < 0;
  // Kernel frames that fill the kernel's limit leave a gap above the user's.
  if (in_kernel && sample.kernel_chain.size() >= kernel_frame_limit_ && raw.chain_end == StackEnd::chain_end)
    raw.chain_end = StackEnd::max_stack;
  if (in_kernel && sample.kernel_chain.empty()) sample.kernel_chain = {header.event_pc};
  sample.seal();
}

}  // namespace rootward
