// What was copied from a thread at a sample's instant.
#pragma once

#include <array>
#include <memory>

#include "model/stack_end.h"

namespace rootward {

enum class Arch : u8 { x86_64, aarch64, other };

#if defined(__x86_64__)
constexpr Arch kHostArch = Arch::x86_64;
#elif defined(__aarch64__)
constexpr Arch kHostArch = Arch::aarch64;
#else
constexpr Arch kHostArch = Arch::other;
#endif

// General registers under their DWARF numbers, each either known or not.
class Registers {
 public:
  static constexpr unsigned kCount = 32;

  bool has(u64 number) const { return number < kCount && (known_ >> number & 1) != 0; }
  u64 operator[](unsigned number) const { return values_[number]; }

  void set(unsigned number, u64 value) {
    values_[number] = value;
    known_ |= u32{1} << number;
  }
  void forget(unsigned number) { known_ &= ~(u32{1} << number); }
  void forget_all() { known_ = 0; }

  u64 pc = 0;

 private:
  std::array<u64, kCount> values_{};
  u32 known_ = 0;
};

namespace x86_64 {
enum : unsigned { rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip };
}
namespace aarch64 {
enum : unsigned { x28 = 28, fp, lr, sp };
}

// The values of PERF_SAMPLE_REGS_USER: one for each bit of `mask`, lowest first.
Registers registers_from_perf(Arch arch, u64 mask, std::span<const u64> values);

// The sample_regs_user that asks for every general register.
u64 perf_register_mask(Arch arch);

// Bytes that were read. A page that could not be read is a gap between segments.
struct Segment {
  u64 address = 0;
  Bytes bytes;
};

// A range of addresses that the copy covers but that could not be read.
struct Hole {
  u64 start = 0;
  u64 end = 0;
};

struct Capture {
  Arch arch = kHostArch;
  Registers registers;
  u64 tls_base = 0;  // 0 if unknown.
  std::span<const Segment> segments;
  Bytes payload;  // What a runtime's part of the BPF program collected.

  // What to report when the walk runs off the copy: budget, dump_end or unreadable.
  StackEnd beyond_copy = StackEnd::unreadable;

  // The stack's end was not known (a fiber's, say), so the copy ran up to a bound.
  bool open_ended = false;

  // The same stack as read from the live process at `later_time`, for joining to a cut copy.
  Segment later;
  u64 later_time = 0;

  std::span<const Hole> holes;
  std::shared_ptr<const void> owner;  // If set, holding it keeps the bytes of `segments` alive.
};

}  // namespace rootward
