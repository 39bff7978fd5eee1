// The views of `rootward report`, as tables and as JSON.
#pragma once

#include "analysis/call_tree.h"
#include "output/terminal.h"

namespace rootward {

struct ReportOptions {
  Grouping grouping;
  bool by_total = false;
  bool json = false;
  std::size_t most_rows = SIZE_MAX;
  double least_percent = 0;
  bool elides_chains = false;  // Whether a tree leaves out the middle of long runs without forks.
};

// One event of one input.
struct ReportSubject {
  std::string name;
  const Profile& profile;
  const Tally::EventTotals& totals;
  Event event;
  Weight weight;

  double total() const { return weight == Weight::count ? totals.count : totals.value; }
  Unit unit() const { return weight == Weight::count ? Unit::count : event.unit; }
};

// The first event that has samples, by its natural weight unless `weight` is given.
ReportSubject subject_of(std::string name, const Profile& profile, const Tally& tally,
                         std::optional<Weight> weight);

struct Report {
  const ReportSubject& subject;
  const ReportOptions& options;
  Terminal terminal;
  OutputFile& out;
};

// Self and total for each function, or for whatever the grouping tells apart.
void write_breakdown(const Report& report);

Result<> write_neighbours(const Report& report, const std::string& function, Direction direction);

// Starts at `function`, unless that is empty.
Result<> write_tree(const Report& report, const std::string& function, Direction direction);

// `name` is a function's or a file's. Sources that are not where they were built are looked for under
// `source_folder`, if it is given.
Result<> write_lines(const Report& report, const std::string& name, const std::string& source_folder);

}  // namespace rootward
