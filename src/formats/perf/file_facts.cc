#include "formats/perf/file_facts.h"

#include <fmt/core.h>

#include "base/text.h"
#include "formats/foreign_frames.h"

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

i32 encode_kind_and_unit(const Event& event) {
  return (static_cast<i32>(event.kind) + 1) << 8 | static_cast<i32>(event.unit);
}

Event event_of(const Attribute& attribute, Dialect dialect) {
  Event event{attribute.name.empty() ? default_event_name(attribute) : attribute.name};
  const u32 kind = (static_cast<u32>(attribute.clockid) >> 8) - 1;
  const u32 unit = attribute.clockid & 0xff;
  if (dialect == Dialect::rootward && kind <= static_cast<u32>(EventKind::calls) &&
      unit <= static_cast<u32>(Unit::bytes))
    return event_without_durations(event.name, static_cast<EventKind>(kind), static_cast<Unit>(unit));
  const bool is_clock =
      attribute.type == PERF_TYPE_SOFTWARE &&
      (attribute.config == PERF_COUNT_SW_CPU_CLOCK || attribute.config == PERF_COUNT_SW_TASK_CLOCK);
  if (attribute.type == PERF_TYPE_TRACEPOINT) event.kind = EventKind::traced;
  if (is_off_cpu_event(event.name)) event.kind = EventKind::off_cpu;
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

void note_unread_fields(const FileInfo& info, Profile& profile) {
  // Data addresses are not listed, since perf adds them to every stack dump unasked.
  constexpr std::pair<u64, std::string_view> kFields[] = {
      {PERF_SAMPLE_RAW, "the fields of tracepoints"},
      {PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT, "latencies"},
      {PERF_SAMPLE_PHYS_ADDR, "physical addresses"},
      {PERF_SAMPLE_TRANSACTION, "transaction flags"},
      {PERF_SAMPLE_REGS_INTR, "interrupt registers"},
      {PERF_SAMPLE_CGROUP, "cgroups"}};
  u64 sampled = 0;
  for (const Attribute& attribute : info.attributes())
    sampled |= attribute.sample_type & ~(attribute.type == PERF_TYPE_TRACEPOINT ? 0 : u64{PERF_SAMPLE_RAW});
  std::vector<std::string_view> unread;
  for (const auto& [bits, name] : kFields)
    if ((sampled & bits) != 0) unread.push_back(name);
  if (!unread.empty()) profile.note("Not read from the file's samples: " + join_with_and(unread) + ".");
}

void count_error(Profile& profile, const std::string& counter, u64 count, std::string_view sentence) {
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
  count_error(profile, "unknown_records", damage.unknown_records, "Records of unknown types were skipped");
  count_error(profile, "undeclared_events", damage.undeclared_events,
              "Records of events that the file does not describe were skipped");
  count_error(profile, "damaged_bytes", damage.skipped_bytes,
              "The file is damaged, and bytes that are no records were skipped");
  count_error(profile, "late_records", damage.late_records,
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
