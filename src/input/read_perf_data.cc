#include "input/read_perf_data.h"

#include <algorithm>

#include "binary/mapped_file.h"
#include "formats/perf/file_header.h"
#include "formats/perf/replay.h"
#include "hwtrace/branch_observer.h"
#include "model/sample_batch.h"

namespace rootward {
namespace {

void note_unused_branch_options(const perf::FileInfo& file, const BranchOptions& options, Profile& profile) {
  const auto any_event = [&](auto holds) {
    return std::any_of(file.attributes().begin(), file.attributes().end(), holds);
  };
  if (options.stitch_lbr && !any_event([](const perf::Attribute& attribute) {
        return (attribute.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) != 0;
      }))
    profile.note("--stitch-lbr changed nothing: the file was not recorded with --call-graph lbr.");
  // Tracing hardware has no fixed number among the kinds of event.
  if (!options.itrace.empty() &&
      !any_event([](const perf::Attribute& attribute) { return attribute.type >= PERF_TYPE_MAX; }))
    profile.note("--itrace changed nothing: the file has no hardware trace.");
}

void resolve_perf_records(perf::Reader& reader, const ReadOptions& options, Profile& profile,
                          SampleSink& sink) {
  perf::EmbeddedSymbols symbols(reader.info());
  SampleBatch batch(sink);
  Resolver resolver(options.symbols, profile, batch);
  batch.before_flush = [&resolver] { resolver.name_frames(); };
  resolver.name_with([&](i32 /*pid*/, const MappingEvent* mapping, u64 address, bool is_return) {
    return symbols.describe(mapping, address, is_return);
  });
  const auto observer = make_branch_observer(reader.info(), options.branches, resolver, profile, batch);
  // An observer reads the names of frames as it goes.
  if (!observer) resolver.name_in_batches();
  perf::replay(reader, {profile, resolver, symbols, observer.get()}, options.on_progress);
  batch.flush();
  resolver.finish();
  note_unused_branch_options(reader.info(), options.branches, profile);
}

}  // namespace

bool is_perf_data(Bytes start) { return perf::has_magic(start); }

Result<> read_perf_data(InputStream& input, const ReadOptions& options, Profile& profile, SampleSink& sink) {
  RW_ASSIGN(const auto reader, perf::Reader::open(input));
  resolve_perf_records(*reader, options, profile, sink);
  return {};
}

Result<> read_perf_directory(const std::string& path, const ReadOptions& options, Profile& profile,
                             SampleSink& sink) {
  RW_ASSIGN(const auto reader, perf::Reader::open_directory(path));
  ReadOptions with_kernel = options;
  const std::string kallsyms = path + "/kcore_dir/kallsyms";
  if (options.symbols.kallsyms.empty() && open_regular_file(kallsyms))
    with_kernel.symbols.kallsyms = kallsyms;
  resolve_perf_records(*reader, with_kernel, profile, sink);
  return {};
}

}  // namespace rootward
