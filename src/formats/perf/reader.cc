#include "formats/perf/reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "base/byte_reader.h"
#include "binary/mapped_file.h"
#include "formats/perf/file_header.h"
#include "formats/perf/time_order.h"
#include "os/folder.h"

namespace rootward::perf {
namespace {

constexpr int kRecordsInOneTurn = 256;
constexpr u64 kEventUpdateName = 2;
constexpr std::size_t kLargestSplitRecord = 64 << 20;

// Google's perf once sent features down a pipe as records of their own, with
// numbers that mainline perf has since given to other records.
constexpr u32 kVendorFeatureBase = 66;
constexpr u32 kFirstVendorFeatureRecord = kVendorFeatureBase + kHostNameFeature;

bool describes_the_file(u32 type) {
  return (type >= kAttributeRecord && type <= kBuildIdRecord) || type == kFeatureRecord;
}

Attribute attribute_in_record(ByteReader& in, bool swapped) {
  ByteReader size_field = in;
  size_field.skip(offsetof(perf_event_attr, size));
  const std::size_t size = std::max<u32>(size_field.read<u32>(), PERF_ATTR_SIZE_VER0);
  Attribute attribute = parse_attribute(in.take(std::min(size, in.remaining())), swapped);
  while (in.remaining() >= 8) attribute.ids.push_back(in.read<u64>());
  return attribute;
}

std::vector<std::string> data_files_in(const std::string& folder) {
  std::vector<std::string> paths;
  const std::string prefix = folder + "/";
  for (const std::string& name : names_in(folder))
    if (name.starts_with("data.")) paths.push_back(prefix + name);
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

std::string AuxTrace::read() const { return file >= 0 ? read_at(file, file_offset, size) : held; }

Result<std::unique_ptr<Reader>> Reader::open(InputStream& input) {
  std::unique_ptr<Reader> reader(new Reader(&input));
  const Bytes start = input.peek(kPipeHeaderSize);
  if (input.plain_file() >= 0) {
    RW_TRY(reader->open_file(input.plain_file(), input.name()));
  } else if (start.size() >= kPipeHeaderSize && is_pipe_mode(start)) {
    reader->info_.swapped = is_swapped(start);
    input.consume(kPipeHeaderSize);
    reader->add_part(ByteSource(input));
    reader->read_pipe_header();
  } else {
    RW_ASSIGN(reader->files_.emplace_back(), spool(input));
    RW_TRY(reader->open_file(reader->files_.back().get(), input.name()));
    reader->modified_ = 0;
  }
  return reader;
}

Result<std::unique_ptr<Reader>> Reader::open_directory(const std::string& path) {
  std::unique_ptr<Reader> reader(new Reader(nullptr));
  // A directory from an archive may hold FIFOs and devices.
  UniqueFd header = open_regular_file(path + "/data");
  if (!header || !has_magic(as_bytes(read_at(header.get(), 0, 8))))
    return Error{path + " is a directory, and not one that perf record made", "Name the profile's file."};
  reader->files_.push_back(std::move(header));
  RW_TRY(reader->open_file(reader->files_.back().get(), path + "/data"));
  for (const std::string& name : data_files_in(path)) {
    UniqueFd file = open_regular_file(name);
    if (!file)
      return system_error("cannot open " + name, errno, "It must be a regular file that you may read.");
    reader->total_size_ += size_of_file(file.get());
    reader->add_part(ByteSource(file.get(), 0, size_of_file(file.get())));
    reader->files_.push_back(std::move(file));
  }
  reader->expansion_.add_stored(reader->total_size_);
  return reader;
}

Result<> Reader::open_file(int file, const std::string& name) {
  total_size_ = size_of_file(file);
  if (struct stat status{}; fstat(file, &status) == 0)
    modified_ = static_cast<u64>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec;
  const std::string start = read_at(file, 0, kPipeHeaderSize);
  if (start.size() == kPipeHeaderSize && is_pipe_mode(as_bytes(start))) {
    info_.swapped = is_swapped(as_bytes(start));
    add_part(ByteSource(file, kPipeHeaderSize, total_size_));
    read_pipe_header();
    return {};
  }
  RW_ASSIGN(ByteSource data, read_file_header(file, name, info_, damage_, expansion_));
  add_part(std::move(data));
  info_.name_events();
  return {};
}

void Reader::add_part(ByteSource source) {
  parts_.push_back({RecordStream(std::move(source), info_, damage_, expansion_)});
}

void Reader::read_pipe_header() {
  RecordStream& stream = parts_.front().stream;
  Record record;
  if (stream.next_type() == kFirstVendorFeatureRecord)
    while (stream.next_type() >= kFirstVendorFeatureRecord && stream.next(record))
      info_.add_feature(record.type - kVendorFeatureBase,
                        std::string(as_text(record.bytes.subspan(kRecordHeaderSize))));
  while (describes_the_file(stream.next_type()) && stream.next(record)) take_in(record, stream);
  info_.name_events();
}

void Reader::read(RecordHandler& handler, const Progress& on_progress) {
  pass_on_initial_maps(handler);
  const auto deliver = [&](const Record& record) {
    handler.on_kernel_record(record);
    expansion_.check();
  };
  TimeOrder order(deliver, damage_);
  // If mappings have no times, the order of the file is all that relates them to the samples.
  const bool has_times =
      !info_.attributes().empty() && info_.attributes().front().has(Attribute::sample_id_all);
  Record record;
  while (Part* part = part_furthest_behind()) {
    RecordStream& stream = part->stream;
    for (int count = 0; count < kRecordsInOneTurn && !part->ended; ++count) {
      if (!stream.next(record)) {
        part->ended = true;
      } else if (record.type == kFinishedRoundRecord) {
        if (parts_.size() == 1) order.finish_round();
      } else if (record.type >= kFirstToolRecord) {
        pass_on_tool_record(record, stream, handler);
      } else if (!has_times || record.time == 0 || record.time == ~u64{0}) {
        order.deliver_now(record, stream.source().file());
      } else {
        part->time = record.time;
        order.add(record, stream.source().file());
      }
    }
    if (on_progress && total_size_ != 0) on_progress(bytes_read(), total_size_);
  }
  order.finish();
}

// False if the record is not about the file itself.
bool Reader::take_in(const Record& record, RecordStream& stream) {
  ByteReader in(record.bytes, info_.swapped);
  in.skip(kRecordHeaderSize);
  if (record.type == kAttributeRecord) {
    info_.add_attribute(attribute_in_record(in, info_.swapped));
  } else if (record.type == kEventTypeRecord) {
    const u64 config = in.read<u64>();
    expansion_.keep(info_.attributes().size());  // It looks at each.
    info_.name_tracepoint(config, padded_text(in.rest()));
  } else if (record.type == kTracingDataRecord) {
    // perf's follows the record; simpleperf's is inside it.
    if (const u32 size = in.read<u32>(); in.remaining() <= 4)
      info_.add_feature(kTracingDataFeature, stream.take_payload(size));
  } else if (record.type == kBuildIdRecord) {
    info_.add_build_id(record.bytes);
  } else if (record.type == kFeatureRecord) {
    const u64 feature = std::min<u64>(in.read<u64>(), kFeatureCount);
    info_.add_feature(static_cast<u32>(feature), std::string(as_text(in.rest())));
  } else if (record.type == kEventUpdateRecord) {
    const u64 what = in.read<u64>();
    const u64 id = in.read<u64>();
    if (what == kEventUpdateName) info_.name_event(id, padded_text(in.rest()));
  } else if (record.type == kSimpleperfEventIdRecord) {
    for (in.skip(8); in.remaining() >= 16;) {
      const u64 event = in.read<u64>();
      info_.add_event_id(event, in.read<u64>());
    }
  } else {
    return false;
  }
  return true;
}

void Reader::pass_on_tool_record(const Record& record, RecordStream& stream, RecordHandler& handler) {
  if (take_in(record, stream)) return;
  ByteReader in(record.bytes, info_.swapped);
  in.skip(kRecordHeaderSize);
  if (record.type == kAuxtraceRecord) {
    ByteSource& source = stream.source();
    AuxTrace trace{in.read<u64>(), in.read<u64>(), in.read<u64>(), in.read<u32>(),
                   in.read<i32>(), in.read<u32>(), source.file(),  source.position()};
    if (trace.file < 0) trace.held = stream.take_payload(trace.size);
    damage_.cut_off |= trace.file < 0 ? trace.held.size() < trace.size : !source.skip(trace.size);
    handler.on_aux_trace(std::move(trace));
  } else if (record.type == kSimpleperfSplitRecord) {
    // A record over 64 KiB comes in pieces, so that perf can skip it.
    if (split_record_.size() < kLargestSplitRecord) split_record_ += as_text(in.rest());
  } else if (record.type == kSimpleperfSplitEndRecord) {
    const std::string whole = std::exchange(split_record_, {});
    if (whole.size() >= kRecordHeaderSize) handler.on_tool_record(load<u32>(whole.data()), as_bytes(whole));
  } else {
    handler.on_tool_record(record.type, record.bytes);
  }
}

// simpleperf can keep the mappings and names from before the recording in a feature.
void Reader::pass_on_initial_maps(RecordHandler& handler) {
  const Bytes records = info_.feature(kSimpleperfInitialMapsFeature);
  if (records.empty()) return;
  InputStream input = InputStream::from_memory(std::string(as_text(records)));
  RecordStream stream(ByteSource(input), info_, damage_, expansion_);
  for (Record record; stream.next(record);)
    if (record.type < kFirstToolRecord) handler.on_kernel_record(record);
}

Reader::Part* Reader::part_furthest_behind() {
  Part* behind = nullptr;
  for (Part& part : parts_)
    if (!part.ended && (behind == nullptr || part.time < behind->time)) behind = &part;
  return behind;
}

u64 Reader::bytes_read() {
  u64 total = 0;
  for (Part& part : parts_) total += part.stream.source().position();
  return total;
}

}  // namespace rootward::perf
