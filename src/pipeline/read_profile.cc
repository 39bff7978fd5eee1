#include "pipeline/read_profile.h"

#include "base/input_stream.h"
#include "formats/text/folded_reader.h"
#include "formats/unknown_format.h"

namespace rootward {
namespace {

// Enough to get past the header of a text.
constexpr std::size_t kTextPreview = 1 << 18;

Result<> read_text(InputStream& input, Profile& profile, SampleSink& sink) {
  input.decode_text();
  const std::string_view start = as_text(input.peek(kTextPreview));
  if (start.empty() && input.failure()) return *input.failure();
  if (is_text(start) && is_folded(start)) return read_folded(input, profile, sink);
  return unknown_format(input.name(), start);
}

}  // namespace

Result<> read_profile(const std::string& path, const ReadOptions& options, Profile& profile,
                      SampleSink& sink) {
  RW_ASSIGN(InputStream input, InputStream::open(path));
  input.on_progress = options.on_progress;
  RW_TRY(read_text(input, profile, sink));
  if (input.failure()) profile.note("Only a part was read: " + input.failure()->message + ".");
  return {};
}

}  // namespace rootward
