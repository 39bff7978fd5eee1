// What `rootward trace` prints.
#pragma once

#include <memory>

#include "collectors/trace/hit.h"
#include "os/output_file.h"
#include "sinks/print/named_samples.h"

namespace rootward::trace {

class HitPrinter : public HitListener {
 public:
  // Nothing more is known for now.
  virtual void on_pause() {}
  virtual void on_finish() {}
};

// A line for each hit, with its stack below it. Times count from the first.
std::unique_ptr<HitPrinter> make_line_printer(NamedSamples& names, OutputFile& out);

// JSON Lines: an object for each hit, when it is complete.
std::unique_ptr<HitPrinter> make_json_printer(NamedSamples& names, OutputFile& out);

// At the end, the counts and durations of each event: a table, or an object for each.
std::unique_ptr<HitPrinter> make_summary_printer(OutputFile& out, bool as_json);

}  // namespace rootward::trace
