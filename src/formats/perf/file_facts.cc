#include "formats/perf/file_facts.h"

#include <fmt/core.h>

#include "base/text.h"

namespace rootward::perf {
namespace {

std::string capture_of(const Attribute& attribute) {
  if (attribute.samples(PERF_SAMPLE_STACK_USER))
    return "stack dumps of " + format_size(attribute.sample_stack_user);
  if (attribute.samples(PERF_SAMPLE_BRANCH_STACK) &&
      (attribute.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) != 0)
    return "LBR call stacks";
  return attribute.samples(PERF_SAMPLE_CALLCHAIN) ? "frame pointers" : "no call graph";
}

}  // namespace

Event event_of(const Attribute& attribute) {
  Event event{attribute.name.empty() ? default_event_name(attribute) : attribute.name};
  const bool is_clock =
      attribute.type == PERF_TYPE_SOFTWARE &&
      (attribute.config == PERF_COUNT_SW_CPU_CLOCK || attribute.config == PERF_COUNT_SW_TASK_CLOCK);
  if (attribute.type == PERF_TYPE_TRACEPOINT) event.kind = EventKind::traced;
  if (event.name == kOffCpuEventName) event.kind = EventKind::off_cpu;
  if (is_clock || event.kind == EventKind::off_cpu) event.unit = Unit::nanoseconds;
  return event;
}

void describe_recording(const FileInfo& info, Profile& profile) {
  const auto set = [&](const char* property, std::string_view value) {
    if (!value.empty()) profile.properties.emplace(property, value);
  };
  const Dialect dialect = info.dialect();
  set("format", dialect == Dialect::simpleperf ? "perf.data (simpleperf)"
                : dialect == Dialect::hiperf   ? "perf.data (hiperf)"
                                               : "perf.data");
  set("command", info.command_line());
  set("host", info.text(kHostNameFeature));
  set("kernel", info.text(kOsReleaseFeature));
  set("arch", info.text(kArchFeature));
  if (!info.attributes().empty() && dialect != Dialect::rootward)
    set("capture", capture_of(info.attributes().front()));
}

void count_mishap(Profile& profile, const std::string& counter, u64 count, std::string_view sentence) {
  if (count == 0) return;
  profile.counters[counter] += count;
  profile.note(fmt::format("{} ({}).", sentence, with_commas(count)));
}

void describe_damage(const Damage& damage, Profile& profile) {
  if (damage.unfinished)
    profile.note(
        "The file is unfinished, as when perf is killed. Its samples were recovered, but it has no build ids "
        "or "
        "event names.");
  else if (damage.cut_off)
    profile.note("The file is truncated. The samples before the cut were read.");
  if (damage.bad_compression)
    profile.note("The compressed data is damaged. The samples before the damage were read.");
  count_mishap(profile, "unknown_records", damage.unknown_records, "Records of unknown types were skipped");
  count_mishap(profile, "undeclared_events", damage.undeclared_events,
               "Records of events that the file does not describe were skipped");
  count_mishap(profile, "damaged_bytes", damage.skipped_bytes,
               "The file is damaged, and bytes that are no records were skipped");
  count_mishap(profile, "late_records", damage.late_records,
               "Records were too far out of time order to be sorted, so some frames may be wrong or unnamed");
}

std::string why_no_samples(const FileInfo& info, bool has_aux_trace) {
  if (info.has(kStatFeature))
    return "The file is from perf stat record, which counts events and takes no samples.";
  if (has_aux_trace)
    return "The file holds no samples, only a hardware trace of a kind that cannot be decoded.";
  return "The file holds no samples: the program may have ended before the first one, or the event never "
         "occurred.";
}

}  // namespace rootward::perf
