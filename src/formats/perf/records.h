// Parsing one of the kernel's records, from a ring or from a file. A `record`
// is always the whole of one, with its header, at any alignment.
#pragma once

#include <optional>

#include "formats/perf/attribute.h"
#include "model/events.h"

namespace rootward::perf {

// The record types that are newer than the kernel's headers, or that only tools write.
enum RecordType : u32 {
  kDeferredChainRecord = 22,
  kFirstToolRecord = 64,
  kAttributeRecord = 64,
  kEventTypeRecord = 65,
  kTracingDataRecord = 66,
  kBuildIdRecord = 67,
  kFinishedRoundRecord = 68,
  kIdIndexRecord = 69,
  kAuxtraceInfoRecord = 70,
  kAuxtraceRecord = 71,
  kEventUpdateRecord = 78,
  kTimeConvRecord = 79,
  kFeatureRecord = 80,
  kCompressedRecord = 81,
  kFinishedInitRecord = 82,
  kCompressed2Record = 83,
  kLastToolRecord = 86,
  kFirstSimpleperfRecord = 32769,
  kSimpleperfKallsymsRecord = 32769,
  kSimpleperfSplitRecord = 32772,
  kSimpleperfSplitEndRecord = 32773,
  kSimpleperfEventIdRecord = 32774,
  kLastSimpleperfRecord = 32778,
};

constexpr std::size_t kRecordHeaderSize = 8;
constexpr std::size_t kLargestRecord = 65528;

struct RecordHeader {
  u32 type = 0;
  u16 misc = 0;
  u16 size = 0;
};

// `start` must hold kRecordHeaderSize bytes.
inline RecordHeader parse_header(const u8* start, bool swapped = false) {
  const auto header = load<RecordHeader>(start);
  if (!swapped) return header;
  return {__builtin_bswap32(header.type), __builtin_bswap16(header.misc), __builtin_bswap16(header.size)};
}

// Whose record it is, when and where. What the event does not sample keeps its default.
struct Origin {
  i32 pid = -1;
  i32 tid = -1;
  u64 time = 0;
  u64 id = 0;
  u64 stream_id = 0;
  u32 cpu = kNoCpu;
};

// The fields that sample_id_all appends to a record other than a sample.
Origin parse_origin(const Attribute& attribute, Bytes record);

struct Branch {
  u64 from = 0;
  u64 to = 0;
  u64 flags = 0;  // The bit field of perf_branch_entry, as a little-endian machine has it.
};

struct Counter {
  u64 value = 0;
  u64 id = 0;
};

struct SampledRegisters {
  u64 abi = PERF_SAMPLE_REGS_ABI_NONE;
  std::span<const u64> values;  // One for each bit of the attribute's mask.
};

// Reuse one for many samples. The spans last as long as the record, and until the next parse.
struct SampleRecord : Origin {
  unsigned cpu_mode() const { return misc & PERF_RECORD_MISC_CPUMODE_MASK; }

  u16 misc = 0;
  u64 ip = 0;
  u64 address = 0;
  u64 period = 0;
  std::vector<Counter> counters;  // PERF_SAMPLE_READ: the event's, or its whole group's.
  std::span<const u64> chain;     // With its context markers.
  Bytes raw;
  u64 branch_hw_index = ~u64{0};
  std::span<const Branch> branches;  // The newest first.
  SampledRegisters user_registers;
  Bytes user_stack;  // Only the part that the kernel filled.
  u64 weight = 0;
  u64 data_source = 0;
  u64 transaction = 0;
  SampledRegisters interrupt_registers;
  u64 physical_address = 0;
  u64 cgroup = 0;
  u64 data_page_size = 0;
  u64 code_page_size = 0;
  Bytes aux;

  std::vector<u64> scratch;  // Holds the arrays of a swapped or unaligned record.
};

enum class SampleVerdict : u8 {
  intact,
  corrupt_chain,  // The chain does not fit in the record. The fields before it are good.
  damaged,        // Another field does not fit. If it comes after the chain, the chain is good.
  unusable,       // Not even the fields of fixed size are there.
};

SampleVerdict parse_sample(const Attribute& attribute, Bytes record, SampleRecord& sample);

// Where a sample's PERF_SAMPLE_STACK_USER field begins, if `start` reaches that far. `sample` is scratch.
std::optional<std::size_t> find_user_stack(const Attribute& attribute, Bytes start, SampleRecord& sample);

// From MMAP or MMAP2. Nothing if the record is malformed, or maps data and `with_data` is false.
std::optional<MappingEvent> parse_mapping(const Attribute& attribute, Bytes record, bool with_data = false);

// From COMM, FORK or EXIT. Nothing if the record is malformed.
std::optional<TaskEvent> parse_task(const Attribute& attribute, Bytes record);

// How many records a LOST or LOST_SAMPLES record tells of.
u64 parse_lost(const Attribute& attribute, Bytes record);

// The text of a fixed or padded field, up to its first NUL.
std::string_view padded_text(Bytes field);

}  // namespace rootward::perf
