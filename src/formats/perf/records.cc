#include "formats/perf/records.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <bit>

#include "base/byte_reader.h"
#include "base/text.h"

namespace rootward::perf {
namespace {

constexpr u64 kFormatLost = 1 << 4;
constexpr u64 kSampleBranchCounters = 1 << 19;
constexpr u64 kHiperfSampleServerPids = u64{1} << 31;

constexpr u64 kOriginFields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                              PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;

// The widths of perf_branch_entry's bit fields, which a big-endian machine allots from the top.
constexpr unsigned kBranchFlagWidths[] = {1, 1, 1, 1, 16, 4, 2, 4, 3};

u64 little_endian_branch_flags(u64 flags) {
  u64 converted = 0;
  unsigned position = 0;
  for (const unsigned width : kBranchFlagWidths) {
    converted |= (flags << position >> (64 - width)) << position;
    position += width;
  }
  return converted;
}

class SampleParser {
 public:
  SampleParser(const Attribute& attribute, Bytes record, SampleRecord& sample)
      : attribute_(attribute), in_(record, attribute.swapped), sample_(sample) {
    if (sample.scratch.size() < record.size() / 8) sample.scratch.resize(record.size() / 8);
  }

  SampleVerdict parse() {
    const SampleVerdict verdict = read_up_to_user_stack();
    if (verdict == SampleVerdict::unusable) return verdict;
    read_from_user_stack();
    return verdict == SampleVerdict::intact && !in_.ok() ? SampleVerdict::damaged : verdict;
  }

  SampleVerdict read_up_to_user_stack() {
    read_fixed_fields();
    if (!in_.ok()) return SampleVerdict::unusable;
    sample_.counters.clear();
    if (attribute_.samples(PERF_SAMPLE_READ)) read_counters();
    const bool reached_chain = in_.ok();
    sample_.chain = words(field(PERF_SAMPLE_CALLCHAIN));
    const bool chain_fits = in_.ok();
    sample_.raw = attribute_.samples(PERF_SAMPLE_RAW) ? in_.take(in_.read<u32>()) : Bytes{};
    sample_.branch_hw_index = ~u64{0};
    sample_.branches = {};
    if (attribute_.samples(PERF_SAMPLE_BRANCH_STACK)) read_branches();
    sample_.user_registers = registers(PERF_SAMPLE_REGS_USER, attribute_.sample_regs_user);
    words(field(kHiperfSampleServerPids));
    if (in_.ok()) return SampleVerdict::intact;
    return reached_chain && !chain_fits ? SampleVerdict::corrupt_chain : SampleVerdict::damaged;
  }

  std::size_t position() const { return in_.position(); }

 private:
  u64 word() { return in_.read<u64>(); }
  u64 field(u64 which, u64 absent = 0) { return attribute_.samples(which) ? word() : absent; }

  std::span<const u64> words(u64 count) {
    if (count > in_.remaining() / 8) in_.fail();
    if (!in_.ok()) return {};
    const u8* start = in_.rest().data();
    if (!attribute_.swapped && reinterpret_cast<std::uintptr_t>(start) % 8 == 0) [[likely]] {
      in_.skip(count * 8);
      return {reinterpret_cast<const u64*>(start), count};
    }
    const std::span<u64> copy = std::span(sample_.scratch).subspan(scratch_used_, count);
    scratch_used_ += count;
    for (u64& value : copy) value = word();
    return copy;
  }

  void read_fixed_fields() {
    in_.skip(offsetof(RecordHeader, misc));
    sample_.misc = in_.read<u16>();
    in_.skip(sizeof(u16));
    sample_.id = field(PERF_SAMPLE_IDENTIFIER);
    sample_.ip = field(PERF_SAMPLE_IP);
    sample_.pid = attribute_.samples(PERF_SAMPLE_TID) ? in_.read<i32>() : -1;
    sample_.tid = attribute_.samples(PERF_SAMPLE_TID) ? in_.read<i32>() : -1;
    sample_.time = field(PERF_SAMPLE_TIME);
    sample_.address = field(PERF_SAMPLE_ADDR);
    sample_.id = field(PERF_SAMPLE_ID, sample_.id);
    sample_.stream_id = field(PERF_SAMPLE_STREAM_ID);
    sample_.cpu = kNoCpu;
    if (attribute_.samples(PERF_SAMPLE_CPU)) {
      sample_.cpu = in_.read<u32>();
      in_.skip(sizeof(u32));
    }
    sample_.period =
        field(PERF_SAMPLE_PERIOD, attribute_.has(Attribute::freq) ? 1 : attribute_.sample_period);
  }

  void read_counters() {
    const u64 format = attribute_.read_format;
    const bool is_group = (format & PERF_FORMAT_GROUP) != 0;
    const u64 times =
        std::popcount(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    const u64 count = is_group ? word() : 1;
    if (is_group) in_.skip(times * 8);
    for (u64 i = 0; i < count && in_.ok(); ++i) {
      Counter counter{.value = word()};
      if (!is_group) in_.skip(times * 8);
      if ((format & PERF_FORMAT_ID) != 0) counter.id = word();
      if ((format & kFormatLost) != 0) in_.skip(8);
      if (in_.ok()) sample_.counters.push_back(counter);
    }
  }

  void read_branches() {
    const u64 count = word();
    if ((attribute_.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0) sample_.branch_hw_index = word();
    if (count > in_.remaining() / sizeof(Branch)) return in_.fail();
    const std::span<const u64> entries = words(count * 3);
    if (attribute_.swapped)
      for (std::size_t i = scratch_used_ - entries.size() + 2; i < scratch_used_; i += 3)
        sample_.scratch[i] = little_endian_branch_flags(sample_.scratch[i]);
    sample_.branches = {reinterpret_cast<const Branch*>(entries.data()), entries.size() / 3};
    if ((attribute_.branch_sample_type & kSampleBranchCounters) != 0) in_.skip(count * 8);
  }

  SampledRegisters registers(u64 which, u64 mask) {
    const u64 abi = field(which);
    if (abi > PERF_SAMPLE_REGS_ABI_64) in_.fail();  // A layout that we do not know.
    if (abi == PERF_SAMPLE_REGS_ABI_NONE || !in_.ok()) return {};
    return {abi, words(std::popcount(mask))};
  }

  // The dump takes up its full size, however little of it the kernel could fill.
  Bytes user_stack() {
    const Bytes dump = in_.take(field(PERF_SAMPLE_STACK_USER));
    if (dump.empty()) return {};
    const u64 filled = word();
    if (filled > dump.size()) in_.fail();
    return in_.ok() ? dump.first(filled) : Bytes{};
  }

  void read_from_user_stack() {
    sample_.user_stack = user_stack();
    sample_.weight = field(PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT);
    sample_.data_source = field(PERF_SAMPLE_DATA_SRC);
    sample_.transaction = field(PERF_SAMPLE_TRANSACTION);
    sample_.interrupt_registers = registers(PERF_SAMPLE_REGS_INTR, attribute_.sample_regs_intr);
    sample_.physical_address = field(PERF_SAMPLE_PHYS_ADDR);
    sample_.cgroup = field(PERF_SAMPLE_CGROUP);
    sample_.data_page_size = field(PERF_SAMPLE_DATA_PAGE_SIZE);
    sample_.code_page_size = field(PERF_SAMPLE_CODE_PAGE_SIZE);
    sample_.aux = in_.take(field(PERF_SAMPLE_AUX));
  }

  const Attribute& attribute_;
  ByteReader in_;
  SampleRecord& sample_;
  std::size_t scratch_used_ = 0;
};

ByteReader body_of(const Attribute& attribute, Bytes record) {
  ByteReader in(record, attribute.swapped);
  in.skip(kRecordHeaderSize);
  return in;
}

void read_file_identity(ByteReader& in, u16 misc, FileIdentity& file) {
  if ((misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
    const std::size_t size = in.read<u8>();
    in.skip(3);
    const Bytes build_id = in.take(20);
    file.build_id = to_hex(build_id.first(std::min(size, build_id.size())));
    return;
  }
  const u32 major = in.read<u32>();
  const u32 minor = in.read<u32>();
  file.device = makedev(major, minor);
  file.inode = in.read<u64>();
  in.skip(8);  // The inode's generation.
}

}  // namespace

std::string_view padded_text(Bytes field) { return as_text(field).substr(0, as_text(field).find('\0')); }

Origin parse_origin(const Attribute& attribute, Bytes record) {
  Origin origin;
  const std::size_t size = 8 * std::popcount(attribute.sample_type & kOriginFields);
  if (!attribute.has(Attribute::sample_id_all) || record.size() < kRecordHeaderSize + size) return origin;
  ByteReader in(record.last(size), attribute.swapped);
  if (attribute.samples(PERF_SAMPLE_TID)) {
    origin.pid = in.read<i32>();
    origin.tid = in.read<i32>();
  }
  if (attribute.samples(PERF_SAMPLE_TIME)) origin.time = in.read<u64>();
  if (attribute.samples(PERF_SAMPLE_ID)) origin.id = in.read<u64>();
  if (attribute.samples(PERF_SAMPLE_STREAM_ID)) origin.stream_id = in.read<u64>();
  if (attribute.samples(PERF_SAMPLE_CPU)) {
    origin.cpu = in.read<u32>();
    in.skip(sizeof(u32));
  }
  if (attribute.samples(PERF_SAMPLE_IDENTIFIER)) origin.id = in.read<u64>();
  return origin;
}

SampleVerdict parse_sample(const Attribute& attribute, Bytes record, SampleRecord& sample) {
  return SampleParser(attribute, record, sample).parse();
}

std::optional<std::size_t> find_user_stack(const Attribute& attribute, Bytes start, SampleRecord& sample) {
  SampleParser parser(attribute, start, sample);
  if (parser.read_up_to_user_stack() != SampleVerdict::intact) return std::nullopt;
  return parser.position();
}

std::optional<MappingEvent> parse_mapping(const Attribute& attribute, Bytes record, bool with_data) {
  ByteReader in = body_of(attribute, record);
  if (!in.ok()) return std::nullopt;
  const RecordHeader header = parse_header(record.data(), attribute.swapped);
  MappingEvent mapping;
  mapping.pid = in.read<i32>();
  in.skip(sizeof(i32));  // tid
  mapping.start = in.read<u64>();
  mapping.length = in.read<u64>();
  mapping.file_offset = in.read<u64>();
  bool executable = (header.misc & PERF_RECORD_MISC_MMAP_DATA) == 0;
  if (header.type == PERF_RECORD_MMAP2) {
    read_file_identity(in, header.misc, mapping.file);
    // Tools that make up these records often leave the protection 0, so that says nothing.
    const u32 protection = in.read<u32>();
    executable &= protection == 0 || (protection & PROT_EXEC) != 0;
    in.skip(sizeof(u32));  // flags
  }
  if (!in.ok() || !(executable || with_data)) return std::nullopt;
  if ((header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL) mapping.pid = kKernelPid;
  mapping.file.path = padded_text(in.rest());
  mapping.time = parse_origin(attribute, record).time;
  return mapping;
}

std::optional<TaskEvent> parse_task(const Attribute& attribute, Bytes record) {
  ByteReader in = body_of(attribute, record);
  if (!in.ok()) return std::nullopt;
  const RecordHeader header = parse_header(record.data(), attribute.swapped);
  TaskEvent task;
  task.pid = in.read<i32>();
  if (header.type == PERF_RECORD_COMM) {
    task.kind = (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0 ? TaskEvent::exec : TaskEvent::rename;
    task.tid = in.read<i32>();
    task.comm = padded_text(in.rest());
    task.time = parse_origin(attribute, record).time;
  } else {
    task.kind = header.type == PERF_RECORD_FORK ? TaskEvent::fork : TaskEvent::exit;
    task.parent_pid = in.read<i32>();
    task.tid = in.read<i32>();
    task.parent_tid = in.read<i32>();
    task.time = in.read<u64>();
  }
  if (!in.ok()) return std::nullopt;
  return task;
}

u64 parse_lost(const Attribute& attribute, Bytes record) {
  ByteReader in = body_of(attribute, record);
  if (in.ok() && parse_header(record.data(), attribute.swapped).type == PERF_RECORD_LOST) in.skip(8);  // id
  return in.read<u64>();
}

}  // namespace rootward::perf
