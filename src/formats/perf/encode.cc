#include "formats/perf/encode.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "base/text.h"

namespace rootward::perf {
namespace {

constexpr u64 kFileHeaderSize = 104;
constexpr u64 kAttributeEntrySize = PERF_ATTR_SIZE_VER5 + 16;

void pad_to_words(std::string& out, std::size_t start) { out.append((start - out.size()) % 8, '\0'); }

template <class T>
void append_array(std::string& out, std::span<const T> values) {
  for (const T& value : values) append_raw(out, value);
}

template <class... T>
void append_all(std::string& out, const T&... values) {
  (append_raw(out, values), ...);
}

// Starts a record, which end_record() gives its size.
std::size_t begin_record(std::string& out, u32 type, u16 misc) {
  append_raw(out, RecordHeader{type, misc, 0});
  return out.size() - kRecordHeaderSize;
}

void end_record(std::string& out, std::size_t start) {
  pad_to_words(out, start);
  const auto size = static_cast<u16>(out.size() - start);
  std::memcpy(&out[start + offsetof(RecordHeader, size)], &size, sizeof size);
}

u64 first_id(const Attribute& attribute) { return attribute.ids.empty() ? 0 : attribute.ids.front(); }

void append_counters(std::string& out, u64 format, std::span<const Counter> counters) {
  const bool is_group = (format & PERF_FORMAT_GROUP) != 0;
  if (is_group) append_raw(out, u64{counters.size()});
  for (const Counter& counter : counters) {
    append_raw(out, counter.value);
    if ((format & PERF_FORMAT_ID) != 0) append_raw(out, counter.id);
  }
}

void append_user_stack(std::string& out, u64 size, Bytes stack) {
  append_raw(out, size);
  if (size == 0) return;
  out.append(as_text(stack)).append(size - stack.size(), '\0');
  append_raw(out, u64{stack.size()});
}

std::map<u32, std::string> all_features(const FileOutline& outline) {
  std::map<u32, std::string> features = outline.features;
  std::string& out = features[kEventDescriptionFeature];
  append_all(out, static_cast<u32>(outline.attributes.size()), u32{PERF_ATTR_SIZE_VER5});
  for (const Attribute& attribute : outline.attributes) {
    out += encode_attribute(attribute);
    append_raw(out, static_cast<u32>(attribute.ids.size()));
    out += text_feature(attribute.name.empty() ? default_event_name(attribute) : attribute.name);
    append_array<u64>(out, attribute.ids);
  }
  return features;
}

}  // namespace

void append_record(std::string& out, u32 type, u16 misc, std::string_view body) {
  const std::size_t start = begin_record(out, type, misc);
  out += body;
  end_record(out, start);
}

void append_kernel_record(std::string& out, const Attribute& attribute, u32 type, u16 misc,
                          std::string_view body, const Origin& origin) {
  const std::size_t start = begin_record(out, type, misc);
  out += body;
  pad_to_words(out, start);
  if (attribute.has(Attribute::sample_id_all)) {
    if (attribute.samples(PERF_SAMPLE_TID)) append_all(out, origin.pid, origin.tid);
    if (attribute.samples(PERF_SAMPLE_TIME)) append_raw(out, origin.time);
    if (attribute.samples(PERF_SAMPLE_ID)) append_raw(out, origin.id);
    if (attribute.samples(PERF_SAMPLE_STREAM_ID)) append_raw(out, origin.stream_id);
    if (attribute.samples(PERF_SAMPLE_CPU)) append_all(out, origin.cpu, u32{0});
    if (attribute.samples(PERF_SAMPLE_IDENTIFIER)) append_raw(out, origin.id);
  }
  end_record(out, start);
}

void append_mapping(std::string& out, const Attribute& attribute, const MappingEvent& mapping) {
  const FileIdentity& file = mapping.file;
  u16 misc = mapping.pid == kKernelPid ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
  std::string body;
  append_all(body, mapping.pid, mapping.pid, mapping.start, mapping.length, mapping.file_offset);
  const std::size_t identity_end = body.size() + 24;
  if (const std::size_t size = file.build_id.size() / 2; size > 0 && size <= 20) {
    misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
    append_all(body, static_cast<u8>(size), u8{0}, u16{0});
    for (std::size_t i = 0; i < size; ++i)
      body += static_cast<char>(parse_unsigned(file.build_id.substr(2 * i, 2), 16).value_or(0));
  } else {
    append_all(body, u32{major(file.device)}, u32{minor(file.device)}, file.inode);
  }
  body.resize(identity_end);
  append_all(body, u32{PROT_READ | PROT_EXEC}, u32{MAP_PRIVATE});
  body.append(file.path, 0, 4095).push_back('\0');
  append_kernel_record(
      out, attribute, PERF_RECORD_MMAP2, misc, body,
      {.pid = mapping.pid, .tid = mapping.pid, .time = mapping.time, .id = first_id(attribute), .cpu = 0});
}

void append_task(std::string& out, const Attribute& attribute, const TaskEvent& task) {
  const Origin origin{
      .pid = task.pid, .tid = task.tid, .time = task.time, .id = first_id(attribute), .cpu = 0};
  std::string body;
  if (task.kind == TaskEvent::fork || task.kind == TaskEvent::exit) {
    append_all(body, task.pid, task.parent_pid, task.tid, task.parent_tid, task.time);
    const u32 type = task.kind == TaskEvent::fork ? PERF_RECORD_FORK : PERF_RECORD_EXIT;
    return append_kernel_record(out, attribute, type, 0, body, origin);
  }
  append_all(body, task.pid, task.tid);
  body.append(task.comm, 0, 255).push_back('\0');
  const u16 misc = task.kind == TaskEvent::exec ? PERF_RECORD_MISC_COMM_EXEC : 0;
  append_kernel_record(out, attribute, PERF_RECORD_COMM, misc, body, origin);
}

void append_sample(std::string& out, const Attribute& attribute, const SampleRecord& sample) {
  const std::size_t start = begin_record(out, PERF_RECORD_SAMPLE, sample.misc);
  const auto field = [&](u64 which, const auto&... values) {
    if (attribute.samples(which)) append_all(out, values...);
    return attribute.samples(which);
  };
  field(PERF_SAMPLE_IDENTIFIER, sample.id);
  field(PERF_SAMPLE_IP, sample.ip);
  field(PERF_SAMPLE_TID, sample.pid, sample.tid);
  field(PERF_SAMPLE_TIME, sample.time);
  field(PERF_SAMPLE_ADDR, sample.address);
  field(PERF_SAMPLE_ID, sample.id);
  field(PERF_SAMPLE_STREAM_ID, sample.stream_id);
  field(PERF_SAMPLE_CPU, sample.cpu, u32{0});
  field(PERF_SAMPLE_PERIOD, sample.period);
  if (attribute.samples(PERF_SAMPLE_READ)) append_counters(out, attribute.read_format, sample.counters);
  if (field(PERF_SAMPLE_CALLCHAIN, u64{sample.chain.size()})) append_array(out, sample.chain);
  // The size and the bytes together fill whole words.
  if (field(PERF_SAMPLE_RAW, static_cast<u32>((sample.raw.size() + 11) / 8 * 8 - 4)))
    pad_to_words(out.append(as_text(sample.raw)), start);
  if (field(PERF_SAMPLE_BRANCH_STACK, u64{sample.branches.size()})) {
    if ((attribute.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0)
      append_raw(out, sample.branch_hw_index);
    append_array(out, sample.branches);
  }
  if (field(PERF_SAMPLE_REGS_USER, sample.user_registers.abi))
    append_array(out, sample.user_registers.values);
  if (attribute.samples(PERF_SAMPLE_STACK_USER))
    append_user_stack(out, sample.user_registers.values.empty() ? 0 : attribute.sample_stack_user,
                      sample.user_stack);
  end_record(out, start);
}

std::string text_feature(std::string_view text) {
  const auto size = static_cast<u32>(text.size() / 64 * 64 + 64);
  std::string out;
  append_raw(out, size);
  return out.append(text).append(size - text.size(), '\0');
}

std::string FileOutline::head(u64 data_size) const {
  std::string ids;
  std::string entries;
  for (const Attribute& attribute : attributes) {
    entries += encode_attribute(attribute);
    append_all(entries, kFileHeaderSize + ids.size(), u64{attribute.ids.size() * 8});
    append_array<u64>(ids, attribute.ids);
  }
  std::array<u64, kFeatureCount / 64> present{};
  for (const auto& [feature, content] : all_features(*this)) present[feature / 64] |= u64{1} << feature % 64;
  const u64 entries_offset = kFileHeaderSize + ids.size();
  std::string out = "PERFILE2";
  append_all(out, kFileHeaderSize, kAttributeEntrySize, entries_offset, u64{entries.size()},
             entries_offset + entries.size(), data_size, u64{0}, u64{0}, present);
  return out + ids + entries;
}

std::string FileOutline::tail(u64 data_size) const {
  const std::map<u32, std::string> all = all_features(*this);
  const u64 first_offset = head(data_size).size() + data_size + all.size() * 16;
  std::string table;
  std::string contents;
  for (const auto& [feature, content] : all) {
    append_all(table, first_offset + contents.size(), u64{content.size()});
    contents += content;
  }
  return table + contents;
}

std::string FileOutline::around(std::string_view records) const {
  return head(records.size()).append(records).append(tail(records.size()));
}

std::string FileOutline::pipe_head() const {
  std::string out = "PERFILE2";
  append_raw(out, u64{16});
  for (const Attribute& attribute : attributes) {
    // perf before 6.6 looks for the ids behind an attribute of its own size, so they may
    // lie anywhere up to there: they are repeated until every version finds them.
    std::string body = encode_attribute(attribute);
    do append_array<u64>(body, attribute.ids);
    while (!attribute.ids.empty() && body.size() < 136 + attribute.ids.size() * 8);
    append_record(out, kAttributeRecord, 0, body);
  }
  for (const auto& [feature, content] : all_features(*this)) {
    std::string body;
    append_raw(body, u64{feature});
    if (kRecordHeaderSize + body.size() + content.size() <= kLargestRecord)
      append_record(out, kFeatureRecord, 0, body + content);
  }
  return out;
}

}  // namespace rootward::perf
