#include "output/info.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "model/labels.h"

namespace rootward {
namespace {

struct TaskCounts {
  std::size_t processes = 0;
  std::size_t threads = 0;
};

TaskCounts count_tasks(const Profile& profile, const Tally& tally) {
  HashMap<u64, bool> pids;
  HashMap<u64, bool> tids;
  for (std::size_t event = 0; event < profile.events.size(); ++event) {
    for (const Sample& sample : tally.of(event).samples) {
      const Thread& thread = profile.threads[sample.thread];
      if (thread.pid >= 0) pids.insert(thread.pid);
      if (thread.tid >= 0) tids.insert(thread.tid);
    }
  }
  return {pids.size(), tids.size()};
}

// Lines of "Name   value".
class FactList {
 public:
  FactList(const Terminal& terminal, OutputFile& out) : terminal_(terminal), out_(out) {}

  void add(std::string name, std::string_view value) {
    std::replace(name.begin(), name.end(), '_', ' ');
    if (!name.empty() && name[0] >= 'a' && name[0] <= 'z') name[0] += 'A' - 'a';
    const std::string heading = fmt::format("{:<{}} ", printable(name), kIndent - 1);
    Terminal rest = terminal_;
    if (rest.width != 0) rest.width = std::max(rest.width, heading.size() + 10) - heading.size();
    std::string margin = terminal_.paint(heading, Ink::bold);
    const std::string wrapped = rest.wrap(value.empty() ? "-" : printable(value), 0);
    for (const std::string_view line : split(wrapped, '\n'))
      out_.write(std::exchange(margin, std::string(kIndent, ' ')) + std::string(line) + "\n");
  }

 private:
  static constexpr std::size_t kIndent = 15;

  const Terminal& terminal_;
  OutputFile& out_;
};

void add_quality_facts(const StackQuality& quality, FactList& facts) {
  const auto part = [&](u64 count) {
    const std::string share =
        format_share(static_cast<double>(count), static_cast<double>(quality.with_user_side()));
    return fmt::format("{} ({})", with_commas(count), share);
  };
  facts.add("whole", part(quality.whole()));
  if (quality.joined() > 0) facts.add("joined", part(quality.joined()));
  if (quality.unverified() > 0)
    facts.add("unverified",
              fmt::format("{}: {}", part(quality.unverified()), describe(StackEnd::unverified).cause));
  for (const StackEnd reason : quality.reasons()) {
    const auto& [name, cause, remedy] = describe(reason);
    facts.add("truncated", fmt::format("{} {}: {}. {}", part(quality.ended(reason)), name, cause, remedy));
  }
  if (quality.kernel_only() > 0) facts.add("kernel-only", with_commas(quality.kernel_only()));
  facts.add("deepest stack", with_commas(quality.max_depth()) + " frames");
}

}  // namespace

std::string_view name_of(Unit unit) {
  constexpr std::string_view kNames[] = {"count", "nanoseconds", "bytes"};
  return kNames[static_cast<u8>(unit)];
}

std::string_view name_of(EventKind kind) {
  constexpr std::string_view kNames[] = {"sampled", "traced", "off_cpu", "calls"};
  return kNames[static_cast<u8>(kind)];
}

std::string format_amount(double amount, Unit unit) {
  if (unit == Unit::nanoseconds) return format_duration(amount);
  const std::string sign = amount < 0 ? "-" : "";
  const double size = std::abs(amount);
  if (!(size < 9e18)) return fmt::format("{:.3g}", amount);
  if (unit == Unit::bytes) return sign + format_size(std::llround(size));
  if (size < 100 && std::abs(size - std::rint(size)) >= 0.005) return fmt::format("{:.2f}", amount);
  return sign + with_commas(std::llround(size));
}

void write_quality_fields(const StackQuality& quality, JsonWriter& json) {
  json.field("samples", quality.samples()).field("whole", quality.whole()).field("joined", quality.joined());
  json.field("kernel_only", quality.kernel_only()).field("unverified", quality.unverified());
  json.key("truncated").begin_object();
  for (const StackEnd reason : quality.reasons()) json.field(describe(reason).name, quality.ended(reason));
  json.end_object().field("max_depth", quality.max_depth());
}

void write_info_json(const Profile& profile, const Tally& tally, OutputFile& out) {
  JsonWriter json(out);
  json.begin_object();
  write_quality_fields(tally.quality(), json);
  const TaskCounts tasks = count_tasks(profile, tally);
  json.field("lost", profile.lost).field("synthesized", tally.synthesized());
  json.field("processes", tasks.processes).field("threads", tasks.threads);
  json.field("start_ns", tally.first_time()).field("duration_ns", tally.last_time() - tally.first_time());
  json.key("events").begin_array();
  for (std::size_t id = 0; id < profile.events.size(); ++id) {
    const Event& event = profile.events[id];
    json.begin_object().field("name", event.name).field("kind", name_of(event.kind));
    json.field("unit", name_of(event.unit))
        .field("count", tally.of(id).count)
        .field("value", tally.of(id).value);
    write_quality_fields(tally.of(id).quality, json);
    json.end_object();
  }
  json.end_array().key("properties").begin_object();
  for (const auto& [name, value] : profile.properties) json.field(name, value);
  json.end_object().key("labels").begin_object();
  for (const auto& [key, value] : labels_of(profile)) json.field(key, value);
  json.end_object().key("counters").begin_object();
  for (const auto& [name, count] : profile.counters) json.field(name, count);
  json.end_object().key("notes").begin_array();
  for (const std::string& note : profile.notes) json.value(note);
  json.end_array().end_object();
}

void write_info_text(const Profile& profile, const Tally& tally, const Terminal& terminal, OutputFile& out) {
  FactList facts(terminal, out);
  for (const auto& [name, value] : profile.properties)
    if (!name.starts_with(kLabelPrefix)) facts.add(name, value);
  for (const auto& [key, value] : labels_of(profile)) facts.add("label", fmt::format("{}={}", key, value));
  if (const u64 span = tally.last_time() - tally.first_time(); span > 0)
    facts.add("duration", fmt::format("{}, from {:.6f}", format_duration(static_cast<double>(span)),
                                      static_cast<double>(tally.first_time()) / 1e9));
  const TaskCounts tasks = count_tasks(profile, tally);
  if (tasks.processes > 0) facts.add("processes", with_commas(tasks.processes));
  if (tasks.threads > 0) facts.add("threads", with_commas(tasks.threads));
  for (std::size_t id = 0; id < profile.events.size(); ++id) {
    const Event& event = profile.events[id];
    const Tally::EventTotals& totals = tally.of(id);
    std::string text = fmt::format("{}: {} samples", event.name, with_commas(totals.quality.samples()));
    if (totals.value != 0 && std::abs(totals.value - totals.count) >= 1)
      text += ", " + format_amount(totals.value, event.unit) + " in all";
    facts.add("event", text);
  }
  facts.add("samples", with_commas(tally.quality().samples()));
  if (tally.synthesized() > 0) facts.add("synthesized", with_commas(tally.synthesized()));
  facts.add("lost", with_commas(profile.lost));
  for (const auto& [name, count] : profile.counters)
    if (count > 0) facts.add(name, with_commas(count));
  add_quality_facts(tally.quality(), facts);
}

}  // namespace rootward
