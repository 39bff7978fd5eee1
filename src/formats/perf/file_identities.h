// Gives mappings the build ids that a perf.data file lists by path.
#pragma once

#include "formats/perf/reader.h"

namespace rootward::perf {

class FileIdentities {
 public:
  explicit FileIdentities(const Reader& reader);

  // May add a note to `profile`.
  void complete(MappingEvent& mapping, Profile& profile);

 private:
  bool was_replaced(const MappingEvent& mapping) const;
  bool was_rewritten(const MappingEvent& mapping, bool has_build_id) const;

  const FileInfo& info_;
  u64 written_ = 0;  // When the recording was finished; 0 unless that was on this machine.
  u64 first_sample_time_ = 0;
  u64 last_sample_time_ = 0;
};

}  // namespace rootward::perf
