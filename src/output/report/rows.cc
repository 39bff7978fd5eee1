// The views that are one sorted list: the breakdown, callers and callees.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/text.h"
#include "output/info.h"
#include "output/report/parts.h"

namespace rootward::report {
namespace {

// Sorts the rows, drops those past the limits, and gives their number.
std::size_t rank_rows(const Report& report, const CallTree& tree, bool by_total, std::vector<CostRow>& rows) {
  const std::size_t all = rows.size();
  const double least = std::abs(report.subject.total()) * report.options.least_percent / 100;
  std::erase_if(
      rows, [&](const CostRow& row) { return std::abs(by_total ? row.cost.total : row.cost.self) < least; });
  const auto rank = [&](const CostRow& row) {
    const Cost& cost = row.cost;
    return std::tuple(by_total ? -cost.total : -cost.self, by_total ? -cost.self : -cost.total,
                      tree.nodes().label(row.label).name, row.task, row.label);
  };
  std::sort(rows.begin(), rows.end(), [&](const CostRow& a, const CostRow& b) { return rank(a) < rank(b); });
  rows.resize(std::min(rows.size(), report.options.most_rows));
  return all - rows.size();
}

void write_row_json(const Report& report, const CallTree& tree, const CostRow& row, JsonWriter& json) {
  const Grouping& grouping = tree.grouping();
  const Label& label = tree.nodes().label(row.label);
  json.begin_object();
  if (grouping.function) write_label_fields(label, json);
  if (grouping.module && !grouping.function) json.field("module", label.module);
  if (grouping.comm || grouping.thread) json.field("comm", tree.task(row.task).comm);
  if (grouping.process || grouping.thread) json.field("pid", tree.task(row.task).pid);
  if (grouping.thread) json.field("tid", tree.task(row.task).tid);
  write_cost_fields(report.subject, row.cost, json);
  json.end_object();
}

void write_rows_table(const Report& report, const CallTree& tree, std::span<const CostRow> rows,
                      CostLayout layout, const std::string& title) {
  const Grouping& grouping = tree.grouping();
  std::vector<Column> columns = cost_columns(report.subject, layout);
  if (grouping.has_tasks())
    columns.push_back({grouping.thread ? "Thread" : grouping.process ? "Process" : "Comm", Column::text});
  if (grouping.module || grouping.function)
    columns.push_back({"Module", Column::text, grouping.function ? 3 : 0});
  if (grouping.function) columns.push_back({title, Column::name});
  Table table(report.terminal, columns);
  for (const CostRow& row : rows) {
    const Label& label = tree.nodes().label(row.label);
    std::vector<Cell> cells = cost_cells(report.subject, layout, row.cost);
    if (grouping.has_tasks()) cells.push_back({std::string(tree.nodes().label(row.task).name)});
    if (grouping.function) {
      cells.push_back(module_cell(label));
      cells.push_back(label.role == Label::root ? Cell{"[no caller]", Ink::dim} : name_cell(label));
    } else if (grouping.module) {
      cells.push_back({label.module.empty() ? "[unknown]" : std::string(label.module)});
    }
    table.add(std::move(cells));
  }
  table.write(report.out);
}

}  // namespace
}  // namespace rootward::report

namespace rootward {

void write_breakdown(const Report& report) {
  using namespace report;
  const ReportSubject& subject = report.subject;
  const CallTree tree(subject.profile, subject.totals, subject.weight, report.options.grouping);
  std::vector<CostRow> rows = breakdown(tree);
  const std::size_t omitted = rank_rows(report, tree, report.options.by_total, rows);
  if (report.options.json) {
    JsonWriter json(report.out);
    write_subject_fields(subject, json.begin_object());
    json.key(tree.grouping().function ? "functions" : "groups").begin_array();
    for (const CostRow& row : rows) write_row_json(report, tree, row, json);
    json.end_array().end_object();
    return;
  }
  write_heading(report);
  CostLayout layout = report.options.by_total ? CostLayout::total_first : CostLayout::self_first;
  // A task's self is its total.
  if (!tree.grouping().module && !tree.grouping().function) layout = CostLayout::total_only;
  if (!rows.empty()) write_rows_table(report, tree, rows, layout, "Function");
  write_omitted(omitted, report.terminal, report.out);
}

Result<> write_neighbours(const Report& report, const std::string& function, Direction direction) {
  using namespace report;
  const ReportSubject& subject = report.subject;
  const CallTree tree(subject.profile, subject.totals, subject.weight, {.function = true});
  RW_ASSIGN(const std::vector<bool> found, find_function(tree, function));
  Neighbours near = neighbours(tree, found, direction);
  const std::size_t omitted = rank_rows(report, tree, true, near.rows);
  const bool of_callers = direction == Direction::callers;
  if (report.options.json) {
    JsonWriter json(report.out);
    write_subject_fields(subject, json.begin_object());
    write_label_fields(label_found(tree, found), json.key("function").begin_object());
    write_cost_fields(subject, near.function, json);
    json.end_object().key(of_callers ? "callers" : "callees").begin_array();
    for (const CostRow& row : near.rows) write_row_json(report, tree, row, json);
    json.end_array().end_object();
    return {};
  }
  write_heading(report);
  const std::string about = fmt::format(
      "{}: total {} ({}), self {} ({})", printable(label_found(tree, found).name),
      format_share(near.function.total, subject.total()), format_amount(near.function.total, subject.unit()),
      format_share(near.function.self, subject.total()), format_amount(near.function.self, subject.unit()));
  report.out.write(report.terminal.wrap(about) + "\n");
  if (near.rows.empty() && omitted == 0)
    report.out.write("It calls nothing in any sample.\n");
  else if (of_callers)  // The callee's self would be taken for the caller's.
    write_rows_table(report, tree, near.rows, CostLayout::total_only, "Caller");
  else
    write_rows_table(report, tree, near.rows, CostLayout::total_first, "Callee");
  write_omitted(omitted, report.terminal, report.out);
  return {};
}

}  // namespace rootward
