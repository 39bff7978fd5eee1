#include "capture/bpf_capture.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "base/byte_reader.h"
#include "capture/page_tables.h"
#include "capture/processor.h"
#include "os/kernel_faults.h"

namespace rootward {
namespace {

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

std::size_t page_size() { return ::sysconf(_SC_PAGESIZE); }

}  // namespace

std::optional<Error> bpf_obstacle(const KernelSettings& kernel, bool only_at_user_boundaries) {
  // Some distributions carry newer BPF in older kernels.
  if (!kernel.is_at_least(5, 19) &&
      libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_dynptr_data, nullptr) != 1)
    return Error{fmt::format("Linux {} is too old for the BPF program, which needs 5.19", kernel.release),
                 "Use a newer kernel."};
  if (!kernel.has_capability(CAP_SYS_ADMIN) &&
      !(kernel.has_capability(CAP_BPF) && kernel.has_capability(CAP_PERFMON)))
    return Error{"the BPF program needs root, or CAP_BPF with CAP_PERFMON", "Run under sudo."};
  if (::access("/sys/kernel/btf/vmlinux", R_OK) != 0)
    return Error{"the BPF program needs /sys/kernel/btf/vmlinux",
                 "Mount /sys, or use a kernel built with CONFIG_DEBUG_INFO_BTF."};
  if (!only_at_user_boundaries && can_deadlock_reading_user_memory(kernel))
    return Error{fmt::format("Linux {} can freeze when a BPF program reads user memory from an interrupt or "
                             "under one of the kernel's locks",
                             kernel.release),
                 "Update the kernel: 6.1.36, 6.3.10 and 6.4 have the fix."};
  return std::nullopt;
}

Result<std::unique_ptr<BpfCapture>> BpfCapture::load(std::string_view image, const CaptureOptions& options,
                                                     SharedMaps& maps,
                                                     const std::function<Result<>(BpfObject&)>& prepare) {
  const KernelSettings kernel = KernelSettings::read();
  if (std::optional<Error> obstacle = bpf_obstacle(kernel, options.only_at_user_boundaries)) return *obstacle;
  struct stat pid_namespace {};
  if (::stat("/proc/self/ns/pid", &pid_namespace) != 0)
    return system_error("cannot tell our pid namespace", errno, "Mount /proc.");
  const u64 ring_bytes = std::bit_ceil(std::max(
      {options.ring_bytes, 4 * options.stack_budget, std::clamp<u64>(kernel.cpus * 2, 16, 256) << 20}));
  const rw_config config{options.stack_budget,
                         kFirstOpenStackBound,
                         ring_bytes / 16,
                         pid_namespace.st_ino,
                         options.with_kernel_frames ? 1U : 0U,
                         ring_bytes,
                         options.stack_budget != 0 ? find_page_tables(kernel) : rw_page_tables{}};

  RW_ASSIGN(BpfObject object, BpfObject::open(image));
  RW_TRY(object.set_constants(".rodata.capture", config));
  object.set_map_size("rw_ring", ring_bytes);
  maps.share_with(object);
  RW_TRY(prepare(object));
  if (const int code = object.load(); code != 0)
    return system_error(
        "the kernel refused the BPF program (" + BpfObject::complaint() + ")", code,
        code == EPERM ? "Allow the bpf system call in the seccomp profile or security policy." : "");
  maps.adopt_from(object);

  std::unique_ptr<BpfCapture> capture(new BpfCapture(std::move(object)));
  capture->kernel_frame_limit_ =
      options.with_kernel_frames ? std::min<u64>(kernel.max_stack, RW_MOST_KERNEL_FRAMES) : 0;
  RW_TRY(capture->map_ring(ring_bytes));
  return capture;
}

// libbpf's own reader returns only when the ring is empty, which under a flood of probes is never.
Result<> BpfCapture::map_ring(u64 size) {
  ring_bytes_ = size;
  void* consumer = ::mmap(nullptr, page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, wakeup_descriptor(), 0);
  if (consumer != MAP_FAILED) consumer_position_ = static_cast<u64*>(consumer);
  void* producer = ::mmap(nullptr, page_size() + 2 * size, PROT_READ, MAP_SHARED, wakeup_descriptor(),
                          static_cast<off_t>(page_size()));
  if (producer != MAP_FAILED) producer_page_ = static_cast<const u8*>(producer);
  void* losses =
      ::mmap(nullptr, sizeof *losses_, PROT_READ | PROT_WRITE, MAP_SHARED, object_.map("rw_lost"), 0);
  if (losses != MAP_FAILED) losses_ = static_cast<rw_losses*>(losses);
  if (consumer == MAP_FAILED || producer == MAP_FAILED || losses == MAP_FAILED)
    return system_error("cannot map the BPF ring", errno, "Lower --stack-budget.");
  return {};
}

BpfCapture::~BpfCapture() {
  if (losses_ != nullptr) ::munmap(losses_, sizeof *losses_);
  if (consumer_position_ != nullptr) ::munmap(consumer_position_, page_size());
  if (producer_page_ != nullptr) ::munmap(const_cast<u8*>(producer_page_), page_size() + 2 * ring_bytes_);
}

int BpfCapture::wakeup_descriptor() const { return object_.map("rw_ring"); }

void BpfCapture::drain(const OnSample& on_sample, const OnOwnRecord& on_own_record) {
  const u8* data = producer_page_ + page_size();
  const u64 end = __atomic_load_n(reinterpret_cast<const u64*>(producer_page_), __ATOMIC_ACQUIRE);
  for (u64 position = *consumer_position_; position < end;) {
    const u8* header = data + (position & (ring_bytes_ - 1));
    const u32 word = __atomic_load_n(reinterpret_cast<const u32*>(header), __ATOMIC_ACQUIRE);
    if ((word & BPF_RINGBUF_BUSY_BIT) != 0) break;
    const Bytes record(header + BPF_RINGBUF_HDR_SZ, word & ~u32{BPF_RINGBUF_DISCARD_BIT});
    if ((word & BPF_RINGBUF_DISCARD_BIT) == 0) {
      if (rootward::load<u32>(record.data()) < RW_FIRST_OWN_TYPE)
        read_piece(record, on_sample);
      else
        on_own_record(record);
    }
    position += (BPF_RINGBUF_HDR_SZ + record.size() + 7) & ~u64{7};
    __atomic_store_n(consumer_position_, position, __ATOMIC_RELEASE);
  }
}

void BpfCapture::read_piece(Bytes record, const OnSample& on_sample) {
  const auto piece = rootward::load<rw_piece>(record.data());
  // Every CPU's idle task has the id 0.
  const u32 key = piece.global_tid != 0 ? piece.global_tid : static_cast<u32>(piece.time) | 1U << 31;
  Assembly& assembly = assemblies_[key];
  if (!assembly.sample || assembly.time != piece.time)
    assembly = {piece.time, 0, std::make_unique<CopiedSample>()};
  if (piece.type == RW_SAMPLE) {
    Assembly done = std::move(assembly);
    assemblies_.erase(key);
    const auto header = rootward::load<rw_sample>(record.data());
    if (done.pieces != header.pieces) {
      __atomic_fetch_add(&losses_->slots[(piece.time >> RW_LOSS_SLOT_SHIFT) % RW_LOSS_SLOTS], header.weight,
                         __ATOMIC_RELAXED);
      __atomic_fetch_add(&losses_->total, header.weight, __ATOMIC_RELAXED);
      return;
    }
    complete(header, *done.sample);
    return on_sample(header, std::move(done.sample));
  }
  ++assembly.pieces;
  if (piece.type == RW_MEMORY) read_memory_piece(record, *assembly.sample);
  if (piece.type == RW_PATCH)
    host::apply_patch(rootward::load<rw_patch>(record.data() + sizeof(rw_bytes)), *assembly.sample);
  if (piece.type == RW_KERNEL) append_piece(record, assembly.sample->kernel_chain);
  if (piece.type == RW_PAYLOAD) append_piece(record, assembly.sample->payload);
  if (piece.type == RW_DETAIL) append_piece(record, assembly.sample->detail);
  // The pieces of lost samples stay behind.
  if (assemblies_.size() > 64)
    std::erase_if(assemblies_,
                  [&](const auto& entry) { return entry.second.time + 100'000'000 < piece.time; });
}

void BpfCapture::complete(const rw_sample& header, CopiedSample& sample) const {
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

u64 BpfCapture::lost() const { return __atomic_load_n(&losses_->total, __ATOMIC_ACQUIRE); }

void BpfCapture::take_losses(const std::function<void(u64, u64)>& on_loss) {
  const u64 total = lost();
  const u64 now = monotonic_now();
  const u64 since = std::exchange(losses_taken_at_, now);
  // The program counts in a slot first, so the slots may be ahead of the total but never behind it.
  const u64 newest = now >> RW_LOSS_SLOT_SHIFT;
  const bool has_lapped = newest - (since >> RW_LOSS_SLOT_SHIFT) >= RW_LOSS_SLOTS;
  for (u64 age = 0; age < RW_LOSS_SLOTS && losses_taken_ < total; ++age) {
    const u64 slot = newest - age;
    const u32 samples = __atomic_exchange_n(&losses_->slots[slot % RW_LOSS_SLOTS], 0, __ATOMIC_RELAXED);
    if (samples == 0) continue;
    losses_taken_ += samples;
    // After the circle has been lapped, a slot holds losses of several times.
    const u64 circle = u64{RW_LOSS_SLOTS} << RW_LOSS_SLOT_SHIFT;
    const u64 time = slot << RW_LOSS_SLOT_SHIFT;
    const u64 laps = has_lapped ? (time - since) / circle + 1 : 1;
    for (u64 lap = 0; lap < laps; ++lap)
      on_loss(std::max(since, time - lap * circle), samples * (lap + 1) / laps - samples * lap / laps);
  }
}

}  // namespace rootward
