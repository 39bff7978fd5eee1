#include "cli/hardware_trace.h"

#include <algorithm>

#include "cli/console.h"
#include "cli/target_arguments.h"
#include "formats/recording/chunk.h"
#include "formats/recording/recording.h"
#include "record/aux_recorder.h"
#include "sinks/recording_file.h"

namespace rootward {
namespace {

struct DecodedCallWriter final : SampleSink {
  DecodedCallWriter(const Profile& of, RecordingFile& file)
      : profile(of), writer(of, [this, &file](std::string_view bytes) {
          // The file has its header already.
          const u64 skipped = std::min<u64>(header_left, bytes.size());
          header_left -= skipped;
          if (written) written = file.append(bytes.substr(skipped));
        }) {}

  // The calls are this recording's own samples.
  void add(const Sample& decoded) override {
    Sample call = decoded;
    call.flags &= ~Sample::synthesized;
    quality.add(call, profile);
    writer.add(call);
  }

  const Profile& profile;
  u64 header_left = recording::file_header().size();
  Result<> written;
  RecordingWriter writer;
  StackQuality quality;
};

}  // namespace

bool names_hardware_trace(const std::vector<std::string>& events) {
  return std::any_of(events.begin(), events.end(), is_aux_event);
}

Result<int> record_hardware_trace_command(const Target& target, const std::vector<std::string>& events,
                                          const std::string& path) {
  if (events.size() != 1)
    return usage_error("a hardware trace does not go with other events", "Give -e just once.");
  RW_ASSIGN(const AuxEvent event, parse_aux_event(events.front()));
  RW_ASSIGN(const std::unique_ptr<RecordingFile> file, RecordingFile::create(path));
  Target traced = target;
  traced.launch.stdout_to_stderr |= path == "-";
  announce_open_ended(traced);
  Profile profile;
  DecodedCallWriter calls(profile, *file);
  const auto announce_spool = [](const std::string& spool) {
    print_message("the trace is kept in " + spool + " until it is decoded; any command reads that file");
  };
  RW_ASSIGN(const int status, record_hardware_trace(event, traced, profile, calls, announce_spool));
  calls.writer.finish();
  RW_TRY(calls.written);
  RW_TRY(file->publish());
  print_summary(profile, calls.quality);
  print_written(path, file->size());
  return status;
}

}  // namespace rootward
