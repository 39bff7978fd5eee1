#include "analysis/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "output/difference.h"
#include "output/info.h"
#include "output/report/parts.h"

namespace rootward::report {
namespace {

class DifferenceWriter {
 public:
  DifferenceWriter(const ReportSubject& before, const Report& report, bool shares)
      : before_(before), after_(report.subject), report_(report), shares_(shares) {}

  void write() {
    const Grouping grouping{.function = true};
    const FunctionNames names(before_.profile.frames, after_.profile.frames);
    const CallTree before(before_.profile, before_.totals, before_.weight, grouping, &names);
    const CallTree after(after_.profile, after_.totals, after_.weight, grouping, &names);
    const ReportOptions& options = report_.options;
    std::vector<FunctionChange> changes =
        compare(before, scale(before_), after, scale(after_), options.by_total);
    const std::size_t all = changes.size();
    const double least = std::abs(before_.total() * scale(before_)) * options.least_percent / 100;
    std::erase_if(changes, [&](auto& change) {
      return std::abs(options.by_total ? change.total() : change.self()) < least;
    });
    changes.resize(std::min(changes.size(), options.most_rows));
    if (options.json) return write_json(changes);
    write_table(changes);
    write_omitted(all - changes.size(), report_.terminal, report_.out);
  }

 private:
  double scale(const ReportSubject& subject) const {
    return shares_ && subject.total() != 0 ? 100 / subject.total() : 1;
  }

  bool is_noise(const FunctionChange& change) const {
    return before_.event.kind == EventKind::sampled && change.self() != 0 && change.is_within_noise();
  }

  Cell amount(double weight) const {
    if (weight == 0) return {"-", Ink::dim};
    return {shares_ ? fmt::format("{:.1f}%", weight) : format_amount(weight, before_.unit())};
  }

  Cell change_cell(double change, bool is_noise) const {
    if (std::abs(change) < 1e-9) return {"0", Ink::dim};
    const std::string text = (change > 0 ? "+" : "") + amount(change).text;
    return is_noise ? Cell{"~" + text, Ink::dim} : Cell{text, change > 0 ? Ink::red : Ink::green};
  }

  static std::string relative(double before, double after) {
    if (before == after) return "";
    if (before == 0 || after == 0) return before == 0 ? "new" : "gone";
    return after > 10 * before && before > 0
               ? fmt::format("x{:.0f}", after / before)
               : fmt::format("{:+.1f}%", 100 * (after - before) / std::abs(before));
  }

  void write_table(std::span<const FunctionChange> changes) const {
    const Terminal& terminal = report_.terminal;
    const double change = after_.total() - before_.total();
    std::string overall =
        "Change: " + std::string(change > 0 ? "+" : "") + format_amount(change, before_.unit());
    if (before_.weight == Weight::count) overall += " samples";
    if (change != 0) overall += " (" + relative(before_.total(), after_.total()) + ")";
    report_.out.write(terminal.wrap("Before: " + summary_of(before_)) +
                      terminal.wrap("After:  " + summary_of(after_)) + terminal.wrap(overall) + "\n");
    const bool by_total = report_.options.by_total;
    Table table(terminal, {{by_total ? "Total change" : "Self change"},
                           {"Relative", Column::number, 2},
                           {"Before", Column::number, 1},
                           {"After", Column::number, 1},
                           {by_total ? "Self change" : "Total change", Column::number, 3},
                           {"Module", Column::text, 4},
                           {"Function", Column::name}});
    for (const FunctionChange& each : changes) {
      const Cell self = change_cell(each.self(), is_noise(each));
      const Cell total = change_cell(each.total(), false);
      const double before = by_total ? each.before.total : each.before.self;
      const double after = by_total ? each.after.total : each.after.self;
      table.add({by_total ? total : self,
                 {relative(before, after)},
                 amount(before),
                 amount(after),
                 by_total ? self : total,
                 module_cell(each.function),
                 name_cell(each.function)});
    }
    table.write(report_.out);
    if (std::any_of(changes.begin(), changes.end(), [&](auto& each) { return is_noise(each); }))
      report_.out.write(
          terminal.paint(terminal.wrap("~ marks a change within the noise of sampling."), Ink::dim));
  }

  void write_json(std::span<const FunctionChange> changes) const {
    JsonWriter json(report_.out);
    json.begin_object().field("unit", shares_ ? "percent" : name_of(before_.unit()));
    write_subject_fields(before_, json.key("before").begin_object());
    write_subject_fields(after_, json.end_object().key("after").begin_object());
    json.end_object().key("functions").begin_array();
    for (const FunctionChange& each : changes) {
      write_label_fields(each.function, json.begin_object());
      json.field("self_before", each.before.self)
          .field("self_after", each.after.self)
          .field("self_change", each.self());
      json.field("total_before", each.before.total).field("total_after", each.after.total);
      json.field("total_change", each.total()).field("within_noise", is_noise(each)).end_object();
    }
    json.end_array().end_object();
  }

  const ReportSubject& before_;
  const ReportSubject& after_;
  const Report& report_;
  bool shares_;
};

}  // namespace
}  // namespace rootward::report

namespace rootward {

void write_difference(const ReportSubject& before, const Report& after, bool shares) {
  report::DifferenceWriter(before, after, shares).write();
}

}  // namespace rootward
