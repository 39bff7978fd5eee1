#include "output/report/parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "output/info.h"

namespace rootward::report {
namespace {

std::string_view counted_things(const Event& event) {
  constexpr std::string_view kNames[] = {"Samples", "Hits", "Waits", "Calls"};
  return kNames[static_cast<u8>(event.kind)];
}

bool shows_call_times(const ReportSubject& subject) {
  return subject.event.kind == EventKind::calls && subject.weight == Weight::value;
}

}  // namespace

std::string summary_of(const ReportSubject& subject) {
  const Tally::EventTotals& totals = subject.totals;
  double count = totals.count;
  for (const Sample& sample : totals.samples) {
    if (sample.end == StackEnd::not_sampled) count = std::max(count - sample.count, 0.0);
  }
  std::string things(counted_things(subject.event));
  things[0] += 'a' - 'A';
  if (count == 1) things.pop_back();
  std::string text = fmt::format("{}: {} {}", subject.name, format_amount(count, Unit::count), things);
  const std::string& event = subject.event.name;
  if (!event.empty() && event != "samples" && event != "calls") text += " of " + event;
  if (totals.value != 0 && (subject.event.unit != Unit::count || subject.weight == Weight::value))
    text += ", " + format_amount(totals.value, subject.event.unit);
  if (subject.profile.lost > 0) text += fmt::format(", {} lost", with_commas(subject.profile.lost));
  text += "; " + totals.quality.shares();
  std::string reasons;
  for (const StackEnd reason : totals.quality.reasons())
    reasons += (reasons.empty() ? "" : ", ") + std::string(describe(reason).name);
  constexpr std::string_view kTruncated = "% truncated";
  if (!reasons.empty()) text.insert(text.rfind(kTruncated) + kTruncated.size(), " (" + reasons + ")");
  return printable(text);
}

void write_heading(const Report& report) {
  report.out.write(report.terminal.wrap(summary_of(report.subject)) + "\n");
}

std::string amount_title(const ReportSubject& subject) {
  if (subject.weight == Weight::count) return std::string(counted_things(subject.event));
  return subject.unit() == Unit::nanoseconds ? "Time" : subject.unit() == Unit::bytes ? "Bytes" : "Events";
}

Cell share_cell(double part, double whole) {
  if (part == 0 || whole == 0) return {"-", Ink::dim};
  const double percent = 100 * part / whole;
  std::string text = fmt::format("{:.1f}%", percent);
  if (text == "0.0%") text = "<0.1%";
  if (text == "100.0%" && percent < 99.9999999) text = ">99.9%";
  return {text, percent >= 20 ? Ink::red : percent >= 5 ? Ink::yellow : Ink::plain};
}

Cell name_cell(const Label& label) {
  // What tells a function from its namesakes is kept when its name is shortened.
  const std::string_view name = label.name.starts_with(label.plain_name) ? label.plain_name : label.name;
  Cell cell{std::string(name), label.kind == FrameKind::kernel ? Ink::cyan : Ink::plain};
  if (label.role == Label::comm) cell.ink = Ink::bold;
  if (label.role == Label::marker) cell.ink = Ink::red;
  cell.qualifier = label.name.substr(name.size());
  if (label.inlined) cell.after = " (inlined)";
  return cell;
}

Cell module_cell(const Label& label) { return {std::string(base_name(label.module)), Ink::dim}; }

std::vector<Column> cost_columns(const ReportSubject& subject, CostLayout layout) {
  const bool has_times = shows_call_times(subject);
  std::vector<Column> columns;
  // Of a share and its amount, a narrow table keeps the share; for calls, the time.
  const auto add_pair = [&](const std::string& title) {
    const bool is_first = columns.empty();
    columns.push_back({title, Column::number, has_times ? 5 : 0});
    if (has_times)
      columns.push_back({title + " time", Column::number, is_first ? 0 : 2});
    else
      columns.push_back({amount_title(subject), Column::number, is_first ? 1 : 6});
  };
  add_pair(layout == CostLayout::self_first ? "Self" : "Total");
  if (layout != CostLayout::total_only) add_pair(layout == CostLayout::self_first ? "Total" : "Self");
  if (subject.weight == Weight::value)
    columns.push_back({std::string(counted_things(subject.event)), Column::number, has_times ? 0 : 5});
  if (has_times) columns.insert(columns.end(), {{"Mean", Column::number, 1}, {"Max", Column::number, 1}});
  return columns;
}

std::vector<Cell> cost_cells(const ReportSubject& subject, CostLayout layout, const Cost& cost) {
  constexpr std::size_t kUsualColumns = 6;
  std::vector<Cell> cells;
  cells.reserve(kUsualColumns);
  const auto add_amount = [&](double size, Unit unit) {
    cells.push_back(size == 0 ? Cell{"-", Ink::dim} : Cell{format_amount(size, unit)});
  };
  const auto add_pair = [&](bool is_self) {
    const double weight = is_self ? cost.self : cost.total;
    cells.push_back(share_cell(weight, subject.total()));
    // Most totals are large, so colour there would say nothing.
    if (!is_self && weight != 0) cells.back().ink = Ink::plain;
    add_amount(weight, subject.unit());
  };
  add_pair(layout == CostLayout::self_first);
  if (layout != CostLayout::total_only) add_pair(layout != CostLayout::self_first);
  if (subject.weight == Weight::value) add_amount(cost.count, Unit::count);
  if (shows_call_times(subject)) {
    add_amount(cost.count > 0 ? cost.duration / cost.count : 0, Unit::nanoseconds);
    add_amount(static_cast<double>(cost.longest), Unit::nanoseconds);
  }
  return cells;
}

void write_omitted(std::size_t rows, const Terminal& terminal, OutputFile& out) {
  if (rows == 0) return;
  out.write(terminal.paint(terminal.wrap(with_commas(rows) + " more; --limit 0 --percent-limit 0 shows all."),
                           Ink::dim));
}

void write_subject_fields(const ReportSubject& subject, JsonWriter& json) {
  json.field("event", subject.event.name).field("kind", name_of(subject.event.kind));
  json.field("weight", subject.weight == Weight::count ? "count" : "value")
      .field("unit", name_of(subject.unit()));
  json.field("total", subject.total()).field("lost", subject.profile.lost);
  write_quality_fields(subject.totals.quality, json);
}

void write_label_fields(const Label& label, JsonWriter& json) {
  constexpr std::string_view kRoles[] = {"root", "task", "marker"};
  json.field("name", label.plain_name).field("unique_name", label.name).field("module", label.module);
  json.field("file", label.file).field("variant", label.variant);
  json.field("kind", label.role == Label::function ? name_of(label.kind) : kRoles[label.role]);
  json.field("inlined", label.inlined);
}

void write_cost_fields(const ReportSubject& subject, const Cost& cost, JsonWriter& json) {
  json.field("self", cost.self).field("total", cost.total).field("count", cost.count);
  if (subject.event.kind != EventKind::calls) return;
  json.field("calls", cost.count).field("mean_ns", cost.count > 0 ? cost.duration / cost.count : 0);
  json.field("max_ns", cost.longest);
}

const Label& label_found(const CallTree& tree, const std::vector<bool>& found) {
  return tree.nodes().label(std::find(found.begin(), found.end(), true) - found.begin());
}

}  // namespace rootward::report

namespace rootward {

ReportSubject subject_of(std::string name, const Profile& profile, const Tally& tally,
                         std::optional<Weight> weight) {
  const EventId id = tally.first_event();
  const Event event = id < profile.events.size() ? profile.events[id] : Event{};
  return {std::move(name), profile, tally.of(id), event,
          weight.value_or(tally.of(id).value == 0 ? Weight::count : natural_weight(event))};
}

}  // namespace rootward
