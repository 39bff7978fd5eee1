#include "formats/perf/attribute.h"

#include <fmt/core.h>

#include <array>

#include "base/byte_reader.h"

namespace rootward::perf {
namespace {

constexpr std::array kHardwareEventNames = {
    "cycles",        "instructions", "cache-references",        "cache-misses",           "branches",
    "branch-misses", "bus-cycles",   "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"};

constexpr std::array kSoftwareEventNames = {
    "cpu-clock",        "task-clock",   "page-faults",  "context-switches",
    "cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
    "emulation-faults", "dummy",        "bpf-output",   "cgroup-switches"};

constexpr std::array kCacheNames = {"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"};
constexpr std::array kCacheAccessNames = {"loads", "stores", "prefetches"};
constexpr std::array kCacheMissNames = {"load-misses", "store-misses", "prefetch-misses"};

// A big-endian compiler allots a bit field from the top bit down.
u64 reverse_bits(u64 word) {
  u64 reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed |= (word >> bit & 1) << (63 - bit);
  return reversed;
}

}  // namespace

Attribute parse_attribute(Bytes bytes, bool swapped) {
  ByteReader in(bytes, swapped);
  Attribute attribute;
  attribute.swapped = swapped;
  attribute.type = in.read<u32>();
  in.skip(sizeof(u32));  // size
  attribute.config = in.read<u64>();
  attribute.sample_period = in.read<u64>();
  attribute.sample_type = in.read<u64>();
  attribute.read_format = in.read<u64>();
  attribute.flags = swapped ? reverse_bits(in.read<u64>()) : in.read<u64>();
  in.seek(offsetof(perf_event_attr, branch_sample_type));
  attribute.branch_sample_type = in.read<u64>();
  attribute.sample_regs_user = in.read<u64>();
  attribute.sample_stack_user = in.read<u32>();
  attribute.clockid = in.read<i32>();
  attribute.sample_regs_intr = in.read<u64>();
  in.skip(sizeof(u32));  // aux_watermark
  attribute.sample_max_stack = in.read<u16>();
  return attribute;
}

Attribute attribute_of(const perf_event_attr& attr) {
  return parse_attribute({reinterpret_cast<const u8*>(&attr), sizeof attr});
}

std::string encode_attribute(const Attribute& attribute) {
  std::string out;
  append_raw(out, attribute.type);
  append_raw(out, u32{PERF_ATTR_SIZE_VER5});
  for (const u64 word : {attribute.config, attribute.sample_period, attribute.sample_type,
                         attribute.read_format, attribute.flags})
    append_raw(out, word);
  out.resize(offsetof(perf_event_attr, branch_sample_type));
  append_raw(out, attribute.branch_sample_type);
  append_raw(out, attribute.sample_regs_user);
  append_raw(out, attribute.sample_stack_user);
  append_raw(out, attribute.clockid);
  append_raw(out, attribute.sample_regs_intr);
  out.resize(offsetof(perf_event_attr, sample_max_stack));
  append_raw(out, attribute.sample_max_stack);
  out.resize(PERF_ATTR_SIZE_VER5);
  return out;
}

std::string default_event_name(const Attribute& attribute) {
  // On a hybrid processor the upper half says which kind of core counts the event.
  const u32 generic = static_cast<u32>(attribute.config);
  const u32 cache = generic & 0xff;
  const u32 access = generic >> 8 & 0xff;
  switch (attribute.type) {
    case PERF_TYPE_HARDWARE:
      if (generic < kHardwareEventNames.size()) return kHardwareEventNames[generic];
      break;
    case PERF_TYPE_SOFTWARE:
      if (generic < kSoftwareEventNames.size()) return kSoftwareEventNames[generic];
      break;
    case PERF_TYPE_HW_CACHE:
      if (cache >= kCacheNames.size() || access >= kCacheAccessNames.size()) break;
      return fmt::format("{}-{}", kCacheNames[cache],
                         (generic >> 16 == 0 ? kCacheAccessNames : kCacheMissNames)[access]);
    case PERF_TYPE_TRACEPOINT: return fmt::format("tracepoint-{}", attribute.config);
    case PERF_TYPE_RAW: return fmt::format("r{:x}", attribute.config);
    case PERF_TYPE_BREAKPOINT: return "breakpoint";
    default: break;
  }
  return fmt::format("type-{}-config-{:#x}", attribute.type, attribute.config);
}

}  // namespace rootward::perf
