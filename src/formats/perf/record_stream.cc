#include "formats/perf/record_stream.h"

#include <zstd.h>

#include <algorithm>
#include <bit>

#include "base/byte_reader.h"

namespace rootward::perf {
namespace {

constexpr std::size_t kUnpackedCapacity = 256 << 10;
constexpr u32 kLargestSimpleperfRecord = 64 << 20;

// Searching through damage keeps nothing, but is slow enough to need a bound too.
constexpr u64 kCostOfSkippedByte = 4;

// Reading around a dump takes two system calls, which pays above this size.
constexpr std::size_t kLeastSparseRecord = 4096;
constexpr std::size_t kUsualSampleHead = 512;

bool is_simpleperf_type(u32 type) { return type >= kFirstSimpleperfRecord && type <= kLastSimpleperfRecord; }

bool is_known_type(u32 type) {
  return (type >= PERF_RECORD_MMAP && type <= kDeferredChainRecord) ||
         (type >= kFirstToolRecord && type <= kLastToolRecord) || is_simpleperf_type(type);
}

u64 time_of_sample(const Attribute& attribute, Bytes record) {
  constexpr u64 kBeforeTime = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
  if (!attribute.samples(PERF_SAMPLE_TIME)) return 0;
  ByteReader in(record, attribute.swapped);
  in.skip(kRecordHeaderSize + 8 * std::popcount(attribute.sample_type & kBeforeTime));
  return in.read<u64>();
}

}  // namespace

RecordStream::RecordStream(ByteSource source, const FileInfo& info, Damage& damage, Expansion& expansion)
    : source_(std::move(source)),
      info_(info),
      damage_(damage),
      expansion_(expansion),
      zstd_(nullptr, ZSTD_freeDCtx) {}

bool RecordStream::next(Record& record) {
  while (true) {
    record = {};
    if (zstd_ == nullptr || !next_unpacked(record)) {
      const std::optional<Frame> frame = find_frame();
      if (!frame || !next_in_file(record, *frame)) {
        damage_.cut_off |= frame || !unpacked_.empty();
        return false;
      }
      if (record.type == kCompressedRecord || record.type == kCompressed2Record) {
        start_unpacking(record);
        continue;
      }
    }
    // Mappings, tasks, symbols and the like are kept, in many places.
    if (record.type != PERF_RECORD_SAMPLE) expansion_.keep(record.bytes.size());
    if (!is_known_type(record.type)) {
      ++damage_.unknown_records;
    } else if (record.type >= kFirstToolRecord || record.user_stack_offset != 0) {
      return true;
    } else if (identify(record)) {
      take_dump_out(record);
      return true;
    } else {
      ++damage_.undeclared_events;
    }
  }
}

std::string RecordStream::take_payload(u64 size) {
  std::string bytes;
  while (bytes.size() < size && !source_.peek(1).empty()) {
    const std::string_view more = as_text(source_.peek(1)).substr(0, size - bytes.size());
    expansion_.keep(2 * more.size());  // The string doubles.
    bytes += more;
    source_.consume(more.size());
  }
  return bytes;
}

u32 RecordStream::next_type() {
  const Bytes start = source_.peek(kRecordHeaderSize);
  return start.size() < kRecordHeaderSize ? 0 : frame_at(start.data()).type;
}

RecordStream::Frame RecordStream::frame_at(const u8* start) const {
  const RecordHeader header = parse_header(start, info_.swapped);
  // simpleperf keeps the upper half of its own records' size in the misc field.
  if (is_simpleperf_type(header.type)) [[unlikely]] {
    const u32 size = u32{header.misc} << 16 | header.size;
    return {header.type, size <= kLargestSimpleperfRecord ? size : 0};
  }
  return {header.type, header.size};
}

// Whether `count` records follow one another from `offset`, or fewer and then the end.
bool RecordStream::starts_records(std::size_t offset, int count, bool any_type) {
  for (int found = 0; found < count; ++found) {
    const Bytes bytes = source_.peek(offset + kRecordHeaderSize);
    if (bytes.size() < offset + kRecordHeaderSize) return found > 0 && bytes.size() == offset;
    const Frame frame = frame_at(bytes.data() + offset);
    const bool is_plausible = any_type ? found == 0 || frame.type >> 16 == 0 : is_known_type(frame.type);
    if (!is_plausible || frame.size < kRecordHeaderSize || frame.size >> 16 != 0) return false;
    if (frame.type == kAuxtraceRecord && found > 0) break;  // Its payload follows.
    offset += frame.size;
  }
  return true;
}

// A chain that laps its ring overwrites headers, and perf's messages can land in its own pipe.
std::optional<RecordStream::Frame> RecordStream::find_frame() {
  Bytes bytes = source_.peek(kRecordHeaderSize);
  if (bytes.size() < kRecordHeaderSize) {
    damage_.cut_off |= !bytes.empty();
    return std::nullopt;
  }
  const Frame frame = frame_at(bytes.data());
  if (is_known_type(frame.type) ? frame.size >= kRecordHeaderSize : starts_records(0, 2, true)) [[likely]]
    return frame;
  const bool is_message = as_text(source_.peek(16)).starts_with("[ perf record: ");
  do {
    source_.consume(1);
    expansion_.keep(kCostOfSkippedByte);
    damage_.skipped_bytes += is_message ? 0 : 1;
    if (starts_records(0, 3, false)) return frame_at(source_.peek(kRecordHeaderSize).data());
  } while (!source_.peek(1).empty());
  return std::nullopt;
}

bool RecordStream::next_in_file(Record& record, Frame frame) {
  record.type = frame.type;
  if (source_.file() >= 0) {
    record.file_offset = source_.position();
    record.file_size = frame.size;
    if (frame.type == PERF_RECORD_SAMPLE && frame.size >= kLeastSparseRecord &&
        read_around_dump(record, frame))
      return !record.bytes.empty();
  }
  const Bytes bytes = source_.peek(frame.size);
  if (bytes.size() < frame.size) return false;
  record.bytes = bytes.first(frame.size);
  source_.consume(frame.size);
  return true;
}

// All compressed records of a file are one zstd stream, cut without regard to the records inside.
bool RecordStream::next_unpacked(Record& record) {
  do {
    if (unpacked_.size() < kRecordHeaderSize) continue;
    const RecordHeader header = parse_header(unpacked_.data(), info_.swapped);
    if (header.size < kRecordHeaderSize) {
      damage_.bad_compression = zstd_failed_ = true;
      unpacked_ = {};
    } else if (header.size <= unpacked_.size()) {
      record.type = header.type;
      record.bytes = std::exchange(unpacked_, unpacked_.subspan(header.size)).first(header.size);
      return true;
    }
  } while (unpack_more());
  return false;
}

void RecordStream::start_unpacking(const Record& record) {
  if (zstd_ == nullptr) {
    zstd_.reset(ZSTD_createDCtx());
    unpacked_buffer_.resize(kUnpackedCapacity);
  }
  ByteReader in(record.bytes, info_.swapped);
  in.skip(kRecordHeaderSize);
  packed_buffer_ = as_text(record.type == kCompressed2Record ? in.take(in.read<u64>()) : in.rest());
  packed_ = as_bytes(packed_buffer_);
  if (!in.ok()) damage_.bad_compression = zstd_failed_ = true;
}

bool RecordStream::unpack_more() {
  if (zstd_failed_ || (packed_.empty() && !zstd_holds_more_)) return false;
  if (!unpacked_.empty()) std::memmove(unpacked_buffer_.data(), unpacked_.data(), unpacked_.size());
  ZSTD_inBuffer in{packed_.data(), packed_.size(), 0};
  ZSTD_outBuffer out{unpacked_buffer_.data(), unpacked_buffer_.size(), unpacked_.size()};
  if (ZSTD_isError(ZSTD_decompressStream(zstd_.get(), &out, &in)) != 0)
    damage_.bad_compression = zstd_failed_ = true;
  expansion_.unpack(out.pos - unpacked_.size());
  packed_ = packed_.subspan(in.pos);
  zstd_holds_more_ = out.pos == out.size;
  unpacked_ = Bytes(unpacked_buffer_).first(out.pos);
  return true;
}

bool RecordStream::identify(Record& record) {
  const std::optional<std::size_t> event = info_.event_of(record.type, record.bytes);
  if (!event) return false;
  const Attribute& attribute = info_.attributes()[*event];
  record.event = static_cast<u16>(*event);
  record.time = record.type == PERF_RECORD_SAMPLE ? time_of_sample(attribute, record.bytes)
                                                  : parse_origin(attribute, record.bytes).time;
  return true;
}

// The offset and size of the dump in a sample of `size` bytes, if `record.bytes` reach to its start.
std::optional<std::pair<std::size_t, std::size_t>> RecordStream::locate_dump(const Record& record,
                                                                             std::size_t size) {
  const Attribute& attribute = info_.attributes()[record.event];
  if (record.type != PERF_RECORD_SAMPLE || !attribute.samples(PERF_SAMPLE_STACK_USER)) return std::nullopt;
  const std::optional<std::size_t> field = find_user_stack(attribute, record.bytes, scratch_);
  if (!field) return std::nullopt;
  ByteReader in(record.bytes.subspan(*field), info_.swapped);
  const u64 dump_size = in.read<u64>();
  if (dump_size == 0 || dump_size > size || *field + dump_size + 16 > size) return std::nullopt;
  compact_.assign(as_text(record.bytes.first(*field))).append(8, '\0');
  return std::pair(*field + 8, dump_size);
}

// Adds the fields behind the dump to the compact record, and tells how much of the dump is filled.
u32 RecordStream::finish_compacting(Record& record, Bytes after_dump, std::size_t dump_size) {
  ByteReader in(after_dump, info_.swapped);
  const u64 filled = in.read<u64>();
  record.bytes = as_bytes(compact_.append(as_text(in.rest())));
  return filled <= dump_size ? static_cast<u32>(filled) : 0;
}

void RecordStream::take_dump_out(Record& record) {
  const auto dump = locate_dump(record, record.bytes.size());
  if (!dump) return;
  const Bytes from_dump = record.bytes.subspan(dump->first);
  record.user_stack =
      from_dump.first(finish_compacting(record, from_dump.subspan(dump->second), dump->second));
}

// False if the sample has to be read whole. If the file ends inside it, leaves `record.bytes` empty.
bool RecordStream::read_around_dump(Record& record, Frame frame) {
  const Bytes start = source_.peek(kUsualSampleHead);
  record.bytes = start.first(std::min<std::size_t>(start.size(), frame.size));
  const auto dump = identify(record) ? locate_dump(record, frame.size) : std::nullopt;
  if (!dump) return false;
  const std::size_t rest = frame.size - dump->first - dump->second;
  source_.skip(dump->first + dump->second);
  const Bytes after_dump = source_.peek(rest);
  record.bytes = {};
  if (after_dump.size() < rest) return true;
  record.user_stack_offset = record.file_offset + dump->first;
  record.user_stack_size = finish_compacting(record, after_dump.first(rest), dump->second);
  source_.consume(rest);
  return true;
}

}  // namespace rootward::perf
