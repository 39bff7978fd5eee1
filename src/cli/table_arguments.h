// The options that report and diff share.
#pragma once

#include "cli/command.h"
#include "output/report.h"

namespace rootward {

// Declares --weight.
void declare_weight(Arguments& arguments, std::optional<Weight>& weight, const std::string& help);

class TableArguments {
 public:
  // Declares --json, --limit, --percent-limit and --weight.
  void declare(Arguments& arguments);

  // A terminal gets a screenful of rows by default, and a file or a pipe all of them.
  void apply(ReportOptions& options, const OutputFile& out, bool is_tree = false) const;

  std::optional<Weight> weight;

 private:
  bool json_ = false;
  std::optional<u64> limit_;
  std::optional<double> percent_;
};

}  // namespace rootward
