// One event's perf_event_attr, which decides how its records are laid out.
#pragma once

#include <linux/perf_event.h>

#include <vector>

#include "base/bytes.h"

namespace rootward::perf {

struct Attribute {
  // Positions in perf_event_attr's bit field, as a little-endian machine has them.
  enum Flag : u8 {
    inherit = 1,
    exclude_user = 4,
    exclude_kernel = 5,
    mmap = 8,
    comm = 9,
    freq = 10,
    task = 13,
    sample_id_all = 18,
    exclude_callchain_kernel = 21,
    exclude_callchain_user = 22,
    mmap2 = 23,
    comm_exec = 24,
    use_clockid = 25,
    context_switch = 26,
    write_backward = 27,
    build_id = 34,
    defer_callchain = 38,
  };

  bool has(Flag flag) const { return (flags >> flag & 1) != 0; }
  void set(Flag flag) { flags |= u64{1} << flag; }
  bool samples(u64 field) const { return (sample_type & field) != 0; }

  u32 type = 0;
  u64 config = 0;
  u64 sample_period = 0;  // A frequency if has(freq).
  u64 sample_type = 0;
  u64 read_format = 0;
  u64 flags = 0;
  u64 branch_sample_type = 0;
  u64 sample_regs_user = 0;
  u32 sample_stack_user = 0;
  i32 clockid = 0;
  u64 sample_regs_intr = 0;
  u16 sample_max_stack = 0;  // 0 if the kernel's own limit applied.

  bool swapped = false;  // The event's records are in the other byte order than the host's.

  // What a file tells beside the attribute.
  std::string name{};
  std::vector<u64> ids{};
};

// Takes a perf_event_attr of any version: the fields that it is too short for are 0.
Attribute parse_attribute(Bytes bytes, bool swapped = false);

Attribute attribute_of(const perf_event_attr& attr);

// A perf_event_attr in host byte order, of a size that perf has known since Linux 4.1.
std::string encode_attribute(const Attribute& attribute);

// What perf would call the event if the file did not name it.
std::string default_event_name(const Attribute& attribute);

}  // namespace rootward::perf
