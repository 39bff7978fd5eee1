#include "formats/perf/file_info.h"

#include <algorithm>
#include <bit>

#include "os/line_reader.h"

namespace rootward::perf {
namespace {

constexpr u16 kMiscBuildIdSize = 1 << 15;
constexpr std::size_t kMostEvents = 1 << 15;

// The value of a "KEY: VALUE" line in a tracepoint's format.
std::string_view format_field(std::string_view format, std::string_view key) {
  while (!format.empty())
    if (const std::string_view line = take_line(format); line.starts_with(key))
      return trim(line.substr(key.size())).substr(0, limits::kLongestLabel);
  return {};
}

// Old pipes and killed recordings do not name their processor, but each has its own set of registers.
Arch arch_of_registers(u64 mask) {
  constexpr u64 kVectorGranuleOfAarch64 = u64{1} << 46;
  constexpr u64 kFlagsAndSegmentsOfX86 = 0xe00;
  if ((mask & ~kVectorGranuleOfAarch64) == perf_register_mask(Arch::aarch64)) return Arch::aarch64;
  return (mask & ~kFlagsAndSegmentsOfX86) == perf_register_mask(Arch::x86_64) ? Arch::x86_64 : Arch::other;
}

}  // namespace

void FileInfo::add_attribute(Attribute attribute) {
  if (attributes_.size() == kMostEvents) return;
  for (const u64 id : attribute.ids) events_by_id_[id] = static_cast<u32>(attributes_.size());
  attributes_.push_back(std::move(attribute));
}

void FileInfo::add_event_id(std::size_t event, u64 id) {
  if (event < attributes_.size()) events_by_id_[id] = static_cast<u32>(event);
}

void FileInfo::add_feature(u32 feature, std::string content) {
  if (feature >= kFeatureCount) return;
  const Bytes bytes = as_bytes(features_[feature] = std::move(content));
  if (feature == kBuildIdFeature) read_build_ids(bytes);
}

void FileInfo::name_events() {
  read_event_descriptions(feature(kEventDescriptionFeature));
  read_simpleperf_event_names(feature(kSimpleperfMetaFeature));
  read_tracepoint_names(feature(kTracingDataFeature));
}

void FileInfo::add_build_id(Bytes record) {
  ByteReader in(record, swapped);
  in.skip(sizeof(u32));
  const u16 misc = in.read<u16>();
  in.skip(sizeof(u16) + sizeof(i32));  // size, pid
  const Bytes field = in.take(24);
  const unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
  if (!in.ok() || mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER) return;
  Bytes id = field.first((misc & kMiscBuildIdSize) != 0 ? std::min<std::size_t>(field[20], 20) : 20);
  // Without a size, a shorter id (MD5 or xxHash) is padded with zeros.
  if ((misc & kMiscBuildIdSize) == 0)
    while (!id.empty() && load<u32>(&id[id.size() - 4]) == 0) id = id.first(id.size() - 4);
  const auto [entry, is_new] = build_ids_.emplace(padded_text(in.rest()), to_hex(id));
  if (!is_new && entry->second != to_hex(id)) entry->second.clear();
}

void FileInfo::name_event(u64 id, std::string_view name) {
  if (const auto event = event_with_id(id)) attributes_[*event].name = name.substr(0, limits::kLongestLabel);
}

void FileInfo::name_tracepoint(u64 config, std::string_view name) {
  for (Attribute& attribute : attributes_)
    if (attribute.type == PERF_TYPE_TRACEPOINT && attribute.config == config && attribute.name.empty())
      attribute.name = name.substr(0, limits::kLongestLabel);
}

std::optional<std::size_t> FileInfo::event_with_id(u64 id) const {
  const u32* event = events_by_id_.find(id);
  if (event == nullptr) return std::nullopt;
  return *event;
}

// All events of a file keep the id in the same place, counted from a sample's
// start and from any other record's end.
std::optional<std::size_t> FileInfo::event_by_id_field(u32 type, Bytes record) const {
  if (attributes_.empty()) return std::nullopt;
  const Attribute& first = attributes_.front();
  if (!first.samples(PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER)) return 0;
  if (type != PERF_RECORD_SAMPLE) return event_with_id(parse_origin(first, record).id).value_or(0);
  constexpr u64 kBeforeId = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
  ByteReader in(record, swapped);
  in.skip(kRecordHeaderSize);
  if (!first.samples(PERF_SAMPLE_IDENTIFIER)) in.skip(8 * std::popcount(first.sample_type & kBeforeId));
  const u64 id = in.read<u64>();
  return id == 0 ? event_with_id(id).value_or(0) : event_with_id(id);
}

Bytes FileInfo::feature(u32 feature) const {
  const auto found = features_.find(feature);
  return found == features_.end() ? Bytes{} : as_bytes(found->second);
}

std::string_view FileInfo::text(u32 feature) const {
  ByteReader in(this->feature(feature), swapped);
  return counted_text(in);
}

std::string FileInfo::command_line() const {
  ByteReader in(feature(kCommandLineFeature), swapped);
  if (dialect() == Dialect::hiperf) return std::string(counted_text(in));
  std::string line;
  for (u32 count = in.read<u32>(); count > 0 && !in.at_end(); --count)
    line.append(line.empty() ? "" : " ").append(counted_text(in));
  return line;
}

std::string_view FileInfo::build_id_of(std::string_view path) const {
  const auto found = build_ids_.find(path);
  return found == build_ids_.end() ? std::string_view() : found->second;
}

Dialect FileInfo::dialect() const {
  if (features_.lower_bound(kHiperfSymbolsFeature) != features_.end()) return Dialect::hiperf;
  if (features_.lower_bound(kSimpleperfFilesFeature) != features_.end()) return Dialect::simpleperf;
  return text(kVersionFeature) == kOurVersion ? Dialect::rootward : Dialect::perf;
}

Arch FileInfo::arch() const {
  const std::string_view name = text(kArchFeature);
  if (name == "x86_64" || name == "amd64") return Arch::x86_64;
  if (name == "aarch64" || name == "arm64") return Arch::aarch64;
  if (!name.empty() || swapped) return Arch::other;
  for (const Attribute& attribute : attributes_)
    if (attribute.samples(PERF_SAMPLE_STACK_USER)) return arch_of_registers(attribute.sample_regs_user);
  return kHostArch;
}

void FileInfo::read_build_ids(Bytes content) {
  while (content.size() >= kRecordHeaderSize) {
    const std::size_t size = parse_header(content.data(), swapped).size;
    if (size < kRecordHeaderSize || size > content.size()) return;
    add_build_id(content.first(size));
    content = content.subspan(size);
  }
}

void FileInfo::read_event_descriptions(Bytes content) {
  ByteReader in(content, swapped);
  const u32 count = in.read<u32>();
  const u32 attribute_size = in.read<u32>();
  for (u32 position = 0; position < count; ++position) {
    in.skip(attribute_size);
    const u32 id_count = in.read<u32>();
    const std::string_view name = counted_text(in).substr(0, limits::kLongestLabel);
    ByteReader ids(in.take(u64{id_count} * 8), swapped);
    if (!in.ok()) return;
    const std::size_t event = event_with_id(ids.read<u64>()).value_or(position);
    if (event < attributes_.size() && attributes_[event].name.empty()) attributes_[event].name = name;
  }
}

// The layout is that of trace-cmd's trace.dat, version 6.
void FileInfo::read_tracepoint_names(Bytes content) {
  ByteReader in(content, swapped);
  in.skip(10);  // Magic.
  in.c_string();
  in.skip(6);  // Byte order, the size of a long and of a page.
  for (int header = 0; header < 2; ++header) {
    in.c_string();
    in.skip(in.read<u64>());
  }
  std::map<u64, std::string> names;
  const auto read_system = [&](std::string_view system) {
    for (u32 count = in.read<u32>(); count > 0 && in.ok(); --count) {
      const std::string_view format = as_text(in.take(in.read<u64>()));
      if (const auto id = parse_unsigned(format_field(format, "ID:")))
        names[*id] = std::string(system.substr(0, limits::kLongestLabel))
                         .append(":")
                         .append(format_field(format, "name:"));
    }
  };
  read_system("ftrace");
  for (u32 count = in.read<u32>(); count > 0 && in.ok(); --count) read_system(in.c_string());
  for (Attribute& attribute : attributes_)
    if (attribute.type == PERF_TYPE_TRACEPOINT && attribute.name.empty())
      attribute.name = names[attribute.config];
}

// Pairs of strings, one of which holds a line "NAME,TYPE,CONFIG" for each event.
void FileInfo::read_simpleperf_event_names(Bytes content) {
  std::map<std::pair<u64, u64>, std::string_view> names;
  for (ByteReader in(content); !in.at_end();) {
    const std::string_view key = in.c_string();
    std::string_view value = in.c_string();
    if (key != "event_type_info") continue;
    while (!value.empty())
      if (const auto fields = split(take_line(value).substr(0, limits::kLongestLabel), ',');
          fields.size() == 3)
        names[{parse_unsigned(fields[1]).value_or(0), parse_unsigned(fields[2]).value_or(0)}] = fields[0];
  }
  for (Attribute& attribute : attributes_)
    if (attribute.name.empty()) attribute.name = names[{attribute.type, attribute.config}];
}

}  // namespace rootward::perf
