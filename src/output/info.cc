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
  StringTable hosts;
  HashMap<u64, bool> pids;
  HashMap<u64, bool> tids;
  for (std::size_t event = 0; event < profile.events.size(); ++event) {
    for (const Sample& sample : tally.of(event).samples) {
      const Thread& thread = profile.threads[sample.thread];
      const StringId host = hosts.intern(thread.host);
      if (thread.pid >= 0) pids.insert(pair_key(host, thread.pid));
      if (thread.tid >= 0) tids.insert(pair_key(host, thread.tid));
    }
  }
  return {pids.size(), tids.size()};
}

// Each key with its first few values. The host is among them where it tells samples apart.
Labels list_labels(const Profile& profile, const Tally& tally) {
  Labels lists = labels_of(profile);
  std::vector<bool> is_listed(profile.labels.size());
  StringTable hosts;
  for (std::size_t event = 0; event < profile.events.size(); ++event) {
    for (const Sample& sample : tally.of(event).samples) {
      hosts.intern(profile.threads[sample.thread].host);
      if (is_listed[sample.labels]) continue;
      is_listed[sample.labels] = true;
      for (const auto& [key, value] : profile.labels[sample.labels]) add_to_value_list(lists[key], value);
    }
  }
  for (StringId host = 1; hosts.size() > 2 && host < hosts.size(); ++host)
    add_to_value_list(lists[kHostLabel], std::string(hosts[host]));
  return lists;
}

// One event's totals, with the time that could not be sampled set apart.
struct SampledTotals {
  double count = 0;
  double value = 0;
  std::map<std::string_view, double> not_sampled{};  // Values, by reason.
};

SampledTotals sampled_totals(const Profile& profile, const Tally::EventTotals& totals) {
  SampledTotals sampled{totals.count, totals.value};
  for (const Sample& row : totals.samples) {
    if (row.end != StackEnd::not_sampled) continue;
    const FrameTable& frames = profile.frames;
    const std::string_view frame =
        row.stack == kEmptyStack
            ? ""
            : frames.function_name(frames.lines(profile.stacks.frame(row.stack))[0].function);
    sampled.not_sampled[not_sampled_reason(frame).value_or("unknown")] += static_cast<double>(row.value);
    sampled.count -= row.count;
    sampled.value -= static_cast<double>(row.value);
  }
  // Subtracting fractions leaves a rounding error.
  if (!sampled.not_sampled.empty()) sampled.count = std::rint(sampled.count * 1e6) / 1e6;
  return sampled;
}

void write_not_sampled(const std::map<std::string_view, double>& reasons, std::string_view key,
                       JsonWriter& json) {
  json.key(key).begin_object();
  for (const auto& [reason, value] : reasons) json.field(reason, value);
  json.end_object();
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

// `of_group` is empty for the headline, and otherwise says what the shares are of.
void add_share_facts(const Profile& profile, const StackCounts& counts, const std::string& of_group,
                     FactList& facts) {
  const auto part = [&](u64 count) {
    const std::string share =
        format_share(static_cast<double>(count), static_cast<double>(counts.with_user_side()));
    return fmt::format("{} ({}{})", with_commas(count), share, of_group);
  };
  facts.add("whole", part(counts.whole()));
  if (counts.joined() > 0) facts.add("joined", part(counts.joined()));
  if (counts.unverified() > 0)
    facts.add("unverified",
              fmt::format("{}: {}", part(counts.unverified()), describe(StackEnd::unverified).cause));
  for (const StackEnd reason : counts.reasons()) {
    const StackEndText& text = describe(reason);
    facts.add("truncated", fmt::format("{} {}: {}. {}", part(counts.ended(reason)), text.name, text.cause,
                                       remedy_for(reason, profile)));
  }
}

void add_quality_facts(const Profile& profile, const StackQuality& quality, FactList& facts) {
  add_share_facts(profile, quality.headline(), "", facts);
  for (const auto& [name, counts] : quality.groups())
    if (&counts != &quality.headline()) add_share_facts(profile, counts, fmt::format(" of {}", name), facts);
  if (quality.kernel_only() > 0) facts.add("kernel-only", with_commas(quality.kernel_only()));
  facts.add("deepest stack", with_commas(quality.max_depth()) + " frames");
}

}  // namespace

std::string format_amount(double amount, Unit unit) {
  if (unit == Unit::nanoseconds) return format_duration(amount);
  const std::string sign = amount < 0 ? "-" : "";
  const double size = std::abs(amount);
  if (!(size < 9e18)) return fmt::format("{:.3g}", amount);
  if (unit == Unit::bytes) return sign + format_size(std::llround(size));
  if (size < 100 && std::abs(size - std::rint(size)) >= 0.005) return fmt::format("{:.2f}", amount);
  return sign + with_commas(std::llround(size));
}

void write_quality_fields(const StackCounts& quality, JsonWriter& json) {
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
  write_quality_fields(tally.quality().headline(), json.key("headline").begin_object());
  json.end_object();
  const TaskCounts tasks = count_tasks(profile, tally);
  json.field("lost", profile.lost).field("synthesized", tally.synthesized());
  json.field("processes", tasks.processes).field("threads", tasks.threads);
  json.field("start_ns", tally.first_time()).field("duration_ns", tally.last_time() - tally.first_time());
  std::map<std::string_view, double> not_sampled_ns;
  json.key("events").begin_array();
  for (std::size_t id = 0; id < profile.events.size(); ++id) {
    const Event& event = profile.events[id];
    json.begin_object().field("name", event.name).field("kind", name_of(event.kind));
    const SampledTotals totals = sampled_totals(profile, tally.of(id));
    json.field("unit", name_of(event.unit)).field("count", totals.count).field("value", totals.value);
    write_not_sampled(totals.not_sampled, "not_sampled", json);
    // Two clocks that ran side by side missed the same time.
    if (not_sampled_ns.empty() && event.unit == Unit::nanoseconds) not_sampled_ns = totals.not_sampled;
    write_quality_fields(tally.of(id).quality, json);
    json.end_object();
  }
  write_not_sampled(not_sampled_ns, "not_sampled_ns", json.end_array());
  json.key("properties").begin_object();
  for (const auto& [name, value] : profile.properties) json.field(name, value);
  json.end_object().key("labels").begin_object();
  for (const auto& [key, value] : list_labels(profile, tally)) json.field(key, value);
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
  for (const auto& [key, value] : list_labels(profile, tally))
    facts.add("label", fmt::format("{}={}", key, value));
  if (const u64 span = tally.last_time() - tally.first_time(); span > 0)
    facts.add("duration", fmt::format("{}, from {:.6f}", format_duration(static_cast<double>(span)),
                                      static_cast<double>(tally.first_time()) / 1e9));
  const TaskCounts tasks = count_tasks(profile, tally);
  if (tasks.processes > 0) facts.add("processes", with_commas(tasks.processes));
  if (tasks.threads > 0) facts.add("threads", with_commas(tasks.threads));
  for (std::size_t id = 0; id < profile.events.size(); ++id) {
    const Event& event = profile.events[id];
    const SampledTotals totals = sampled_totals(profile, tally.of(id));
    std::string text = fmt::format("{}: {} samples", event.name, with_commas(tally.of(id).quality.samples()));
    if (totals.value != 0 && std::abs(totals.value - totals.count) >= 1)
      text += ", " + format_amount(totals.value, event.unit) + " in all";
    facts.add("event", text);
    for (const auto& [reason, value] : totals.not_sampled)
      facts.add("not sampled", fmt::format("{} ({}): {}", format_amount(value, event.unit),
                                           format_share(value, tally.of(id).value), reason));
  }
  facts.add("samples", with_commas(tally.quality().samples()));
  if (tally.synthesized() > 0) facts.add("synthesized", with_commas(tally.synthesized()));
  facts.add("lost", with_commas(profile.lost));
  for (const auto& [name, count] : profile.counters)
    if (count > 0) facts.add(name, with_commas(count));
  add_quality_facts(profile, tally.quality(), facts);
}

}  // namespace rootward
