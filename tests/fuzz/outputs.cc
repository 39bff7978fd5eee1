// Passes what a parser has read on to the writers, where tables that disagree show.
#include <algorithm>
#include <cmath>

#include "formats/perf/write_profile.h"
#include "formats/pprof/pprof.h"
#include "formats/recording/chunk.h"
#include "formats/recording/recording.h"
#include "input/read_profile.h"
#include "output/exports.h"
#include "output/folded.h"
#include "output/info.h"
#include "output/report.h"
#include "target.h"

namespace rootward::fuzz {
namespace {

constexpr std::size_t kMostSamplesShown = 200;

void check_tables(const Profile& profile) {
  const FrameTable& frames = profile.frames;
  for (StackId node = 1; node < profile.stacks.size(); ++node)
    require(profile.stacks.parent(node) < node && profile.stacks.frame(node) < frames.frame_count(),
            "a stack's parent and frame exist");
  for (FrameId frame = 0; frame < frames.frame_count(); ++frame) {
    require(!frames.lines(frame).empty(), "a frame has a function");
    for (const SourceLine& line : frames.lines(frame))
      require(line.function < frames.function_count() && line.file < frames.string_count(),
              "a frame's function and file exist");
  }
}

std::string as_recording(const Profile& profile, std::span<const Sample> samples) {
  std::string file;
  RecordingWriter writer(profile, [&](std::string_view bytes) { file += bytes; });
  for (const Sample& sample : samples) writer.add(sample);
  writer.finish();
  return file;
}

void check_round_trip(const Profile& profile, std::span<const Sample> samples) {
  InputStream input = InputStream::from_memory(as_recording(profile, samples));
  CheckedSamples again;
  require(read_recording(input, again.profile, again) && again.samples.size() == samples.size(),
          "a profile written as a recording is read back whole");
}

Tally tally_of(const Profile& profile, std::span<const Sample> samples) {
  Tally tally(profile);
  for (const Sample& sample : samples) tally.add(sample);
  return tally;
}

// The chunks' contents, as fuzz_recording() takes them.
std::string as_pieces(std::string recording) {
  InputStream input = InputStream::from_memory(std::move(recording));
  Expansion expansion(&input);
  recording::ChunkReader chunks(input, expansion);
  std::string pieces;
  for (const bool is_read = !!chunks.read_file_header(); is_read && chunks.next();)
    pieces.append(1, static_cast<char>(chunks.kind())).append(chunks.content()).append(kSeparator);
  return pieces;
}

}  // namespace

void CheckedSamples::add(const Sample& sample) {
  require(sample.stack < profile.stacks.size() && sample.thread < profile.threads.size() &&
              sample.event < profile.events.size(),
          "a sample's stack, thread and event exist");
  require(static_cast<std::size_t>(sample.end) < kStackEndCount && std::isfinite(sample.count),
          "a sample's end and count make sense");
  if (samples.size() < kMostSamplesShown) samples.push_back(sample);
}

void CheckedSamples::show(unsigned which) {
  check_tables(profile);
  if (samples.empty()) return;
  Result<OutputFile> out = OutputFile::create("/dev/null");
  const Tally tally = tally_of(profile, samples);
  const ReportSubject subject = subject_of("input", profile, tally, std::nullopt);
  const ReportOptions options{.grouping = {.function = true}};
  const Report report{subject, options, {.width = 100}, *out};
  std::stable_sort(samples.begin(), samples.end(), [](auto& a, auto& b) { return a.time < b.time; });
  const auto keep_one_event = [&] {
    std::erase_if(samples, [&](const Sample& sample) { return sample.event != tally.first_event(); });
  };
  switch (which % 16) {
    case 0: return write_folded(profile, subject.totals.samples, subject.weight, true, *out);
    case 1: return write_pprof(profile, subject.totals.samples, {.duration = 1}, *out);
    case 2: return write_script(profile, samples, *out);
    case 3: return write_info_text(profile, tally, report.terminal, *out);
    case 4: return write_info_json(profile, tally, *out);
    case 5: return write_breakdown(report);
    case 6: return static_cast<void>(write_tree(report, "", Direction::callees));
    case 7: return static_cast<void>(perf::write_perf_data(profile, samples, *out, "/dev/null"));
    case 8: return check_round_trip(profile, samples);
    case 9: keep_one_event(); return write_firefox(profile, samples, subject.weight, "", *out);
    case 10:
      keep_one_event();
      return static_cast<void>(write_speedscope(profile, samples, subject.weight, "", *out));
    default: return;  // The parser gets most of the time.
  }
}

int export_seeds(const std::string& path, const std::string& folder) {
  CheckedSamples read;
  if (!read_profile(path, {}, read.profile, read)) return 1;
  const Profile& profile = read.profile;
  const Tally tally = tally_of(profile, read.samples);
  const std::span<const Sample> sums = tally.of(tally.first_event()).samples;
  bool is_written = true;
  const auto save = [&](const std::string& name, auto write) {
    Result<OutputFile> out = OutputFile::create(folder + "/" + name);
    if (out) write(*out);
    is_written = is_written && out && out->commit();
  };
  save("recording", [&](OutputFile& out) { out.write(as_pieces(as_recording(profile, read.samples))); });
  save("pprof", [&](OutputFile& out) { write_pprof(profile, sums, {.duration = 1}, out); });
  save("text.folded", [&](OutputFile& out) { write_folded(profile, sums, Weight::count, true, out); });
  save("text.script", [&](OutputFile& out) { write_script(profile, read.samples, out); });
  save("perf_data", [&](OutputFile& out) {
    static_cast<void>(perf::write_perf_data(profile, read.samples, out, folder + "/perf_data"));
  });
  return is_written ? 0 : 1;
}

}  // namespace rootward::fuzz
