#include "pipeline/read_profile.h"

#include <sys/stat.h>

#include "base/input_stream.h"
#include "formats/branch_text/reader.h"
#include "formats/pprof/pprof.h"
#include "formats/recording/recording.h"
#include "formats/text/folded_reader.h"
#include "formats/text/script_reader.h"
#include "formats/unknown_format.h"
#include "pipeline/read_perf_data.h"

namespace rootward {
namespace {

// Enough to get past the header of a text.
constexpr std::size_t kTextPreview = 1 << 18;

// A pprof profile's tables may come in any order, so it is read into memory.
constexpr std::size_t kLargestPprof = std::size_t{1} << 30;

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
  const auto read = is_pprof(start) ? read_pprof : is_legacy_pprof(start) ? read_legacy_pprof : nullptr;
  if (read == nullptr) return read_text(input, profile, sink);
  const std::string_view whole = as_text(input.peek(kLargestPprof));
  if (whole.size() >= kLargestPprof)
    return Error{input.name() + " is a pprof profile of over 1 GiB",
                 "Cut it down with pprof's -focus and -proto."};
  return read(whole, profile, sink);
}

}  // namespace

Result<> read_profile(const std::string& path, const ReadOptions& options, Profile& profile,
                      SampleSink& sink) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode))
    return read_perf_directory(path, options, profile, sink);
  RW_ASSIGN(InputStream input, InputStream::open(path));
  input.on_progress = options.on_progress;
  const Bytes start = input.peek(16);
  RW_TRY(is_recording(start)   ? read_recording(input, profile, sink)
         : is_perf_data(start) ? read_perf_data(input, options, profile, sink)
                               : read_pprof_or_text(input, profile, sink));
  if (input.failure()) profile.note("Only a part was read: " + input.failure()->message + ".");
  return {};
}

}  // namespace rootward
