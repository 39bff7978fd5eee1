#include "input/read_profile.h"

#include <sys/stat.h>

#include "base/text.h"
#include "formats/branch_text/reader.h"
#include "formats/pprof/readers.h"
#include "formats/recording/recording.h"
#include "formats/text/folded_reader.h"
#include "formats/text/script_reader.h"
#include "formats/unknown_format.h"
#include "input/read_perf_data.h"
#include "model/sample_batch.h"
#include "os/input_stream.h"

namespace rootward {
namespace {

// Enough to get past the header of a text.
constexpr std::size_t kTextPreview = 1 << 18;

Result<> read_text(InputStream& input, Profile& profile, SampleSink& sink) {
  input.decode_text();
  const std::string_view start = as_text(input.peek(kTextPreview));
  if (start.empty() && input.failure()) return *input.failure();
  if (!is_text(start)) return unknown_format(input.name(), start);
  if (is_branch_text(start)) return read_branch_text(input, profile, sink);
  if (is_script(start)) return read_script(input, profile, sink);
  if (is_folded(start)) return read_folded(input, profile, sink);
  return unknown_format(input.name(), start);
}

Result<> read_pprof_or_text(InputStream& input, Profile& profile, SampleSink& sink) {
  const Bytes start = input.peek(kTextPreview);
  const auto read = is_pprof(start) ? read_pprof : is_legacy_pprof(start) ? read_legacy_pprof : read_text;
  SampleBatch batch(sink);
  RW_TRY(read(input, profile, batch));
  batch.flush();
  return {};
}

// Only perf.data has addresses that are still to be named, or branches that are still to be decoded.
void note_unused_options(const ReadOptions& options, Profile& profile) {
  std::vector<std::string_view> unused;
  if (!options.symbols.search.symfs.empty()) unused.emplace_back("--symfs");
  if (!options.symbols.kallsyms.empty()) unused.emplace_back("--kallsyms");
  if (!options.branches.itrace.empty()) unused.emplace_back("--itrace");
  if (options.branches.stitch_lbr) unused.emplace_back("--stitch-lbr");
  if (!unused.empty())
    profile.note(
        join_with_and(unused) +
        " changed nothing: only perf.data is named and decoded as it is read, and this input's stacks "
        "and names were fixed when it was written.");
}

Result<> read_any(const std::string& path, const ReadOptions& options, Profile& profile, SampleSink& sink) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode))
    return read_perf_directory(path, options, profile, sink);
  RW_ASSIGN(InputStream input, InputStream::open(path));
  input.on_progress = options.on_progress;
  const Bytes start = input.peek(16);
  const bool is_perf = is_perf_data(start);
  RW_TRY(is_recording(start) ? read_recording(input, profile, sink)
         : is_perf           ? read_perf_data(input, options, profile, sink)
                             : read_pprof_or_text(input, profile, sink));
  if (!is_perf) note_unused_options(options, profile);
  if (input.failure()) profile.note("Only a part was read: " + input.failure()->message + ".");
  return {};
}

}  // namespace

Result<> read_profile(const std::string& path, const ReadOptions& options, Profile& profile,
                      SampleSink& sink) {
  try {
    return read_any(path, options, profile, sink);
  } catch (const limits::Exceeded& exceeded) {
    return Error{(path == "-" ? "standard input" : path) + " is refused: " + exceeded.error.message,
                 exceeded.error.remedy};
  }
}

}  // namespace rootward
