// Finds the source text for a profile's lines, and tells when it may no longer be the text that ran.
#pragma once

#include "output/report/parts.h"

namespace rootward::report {

struct SourceText {
  std::vector<std::string> lines;  // With tabs expanded. Empty if the file is missing or was modified.

  // Why the file is not shown although it exists, such as "modified after the build"; or empty.
  std::string_view modified{};
};

// The user vouches for what is under `folder`. A file at its recorded path must be older than its code.
SourceText read_source(const ReportSubject& subject, std::string_view path, const std::string& folder);

}  // namespace rootward::report
