#include "input/read_perf_data.h"

#include "binary/mapped_file.h"
#include "formats/perf/file_header.h"
#include "formats/perf/replay.h"
#include "hwtrace/branch_observer.h"

namespace rootward {
namespace {

void resolve_perf_records(perf::Reader& reader, const ReadOptions& options, Profile& profile,
                          SampleSink& sink) {
  perf::EmbeddedSymbols symbols(reader.info());
  Resolver resolver(options.symbols, profile, sink);
  resolver.name_with([&](i32 /*pid*/, const MappingEvent* mapping, u64 address, bool is_return) {
    return symbols.describe(mapping, address, is_return);
  });
  const auto observer = make_branch_observer(reader.info(), options.branches, resolver, profile, sink);
  perf::replay(reader, {profile, resolver, symbols, observer.get()}, options.on_progress);
  resolver.finish();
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
