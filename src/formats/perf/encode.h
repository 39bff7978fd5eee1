// Encoding records and whole perf.data files, in the host's byte order.
#pragma once

#include "formats/perf/file_info.h"

namespace rootward::perf {

// Each appends one record to `out`. A body is padded to a multiple of 8 bytes.
void append_record(std::string& out, u32 type, u16 misc, std::string_view body);
void append_kernel_record(std::string& out, const Attribute& attribute, u32 type, u16 misc,
                          std::string_view body, const Origin& origin);
void append_mapping(std::string& out, const Attribute& attribute, const MappingEvent& mapping);
void append_task(std::string& out, const Attribute& attribute, const TaskEvent& task);

// Writes the fields that `attribute` samples (counters without their times), up to and with the user stack,
// which is padded to sample_stack_user. The caller sees to it that they fit in kLargestRecord.
void append_sample(std::string& out, const Attribute& attribute, const SampleRecord& sample);

// The content of a feature that is one string.
std::string text_feature(std::string_view text);

// All of a file but its records. The events' names are written as a feature too.
struct FileOutline {
  std::vector<Attribute> attributes;
  std::map<u32, std::string> features{};

  // What goes before and after `data_size` bytes of records.
  std::string head(u64 data_size) const;
  std::string tail(u64 data_size) const;
  std::string around(std::string_view records) const;

  // What goes before the records in pipe mode, where nothing follows them.
  std::string pipe_head() const;
};

}  // namespace rootward::perf
