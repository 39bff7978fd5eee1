// The weight of a function or a file line by line, beside its source.
#include <algorithm>

#include "analysis/line_costs.h"
#include "analysis/paths.h"
#include "base/text.h"
#include "output/info.h"
#include "output/report/source_files.h"

namespace rootward::report {
namespace {

constexpr u32 kContextLines = 2;

void write_file_table(const Report& report, std::span<const LineCost> costs, const SourceText& text) {
  const std::vector<std::string>& source = text.lines;
  const ReportSubject& subject = report.subject;
  std::string file = costs.front().file.empty() ? "Unknown file" : printable(costs.front().file);
  if (!text.modified.empty())
    file.append(" (")
        .append(text.modified)
        .append(", so not shown; --source FOLDER shows a copy that you trust)");
  else if (source.empty() && !costs.front().file.empty())
    file += " (not found; see --source)";
  report.out.write("\n" + report.terminal.wrap(file));
  const std::string amount = amount_title(subject);
  Table table(report.terminal, {{"Self"},
                                {amount, Column::number, 1},
                                {"Total"},
                                {amount, Column::number, 2},
                                {"Line"},
                                {"Source", Column::text}});
  const auto text_of = [&](u32 line) { return line >= 1 && line <= source.size() ? source[line - 1] : ""; };
  u32 shown = 0;
  const auto add_context = [&](u64 from, u64 to) {
    for (u64 line = std::max<u64>(from, shown + 1); line <= std::min<u64>(to, source.size()); shown = line++)
      table.add({{}, {}, {}, {}, {std::to_string(line), Ink::dim}, {text_of(line), Ink::dim}});
  };
  const auto amount_cell = [&](double weight) {
    return Cell{weight == 0 ? "" : format_amount(weight, subject.unit())};
  };
  for (std::size_t i = 0; i < costs.size(); ++i) {
    const LineCost& cost = costs[i];
    const u32 from = cost.line - std::min(cost.line, kContextLines);
    if (shown > 0 && from > shown + 1 && !source.empty()) table.add({{}, {}, {}, {}, {"...", Ink::dim}, {}});
    if (cost.line > 0) add_context(from, cost.line - 1);
    table.add({share_cell(cost.self, subject.total()),
               amount_cell(cost.self),
               share_cell(cost.total, subject.total()),
               amount_cell(cost.total),
               {cost.line == 0 ? "?" : std::to_string(cost.line)},
               {text_of(cost.line)}});
    shown = cost.line;
    add_context(
        0, std::min<u64>(u64{shown} + kContextLines, i + 1 < costs.size() ? costs[i + 1].line - 1 : ~u32{0}));
  }
  table.write(report.out);
}

void write_file_json(std::span<const LineCost> costs, const SourceText& text, JsonWriter& json) {
  const std::vector<std::string>& source = text.lines;
  for (const LineCost& cost : costs) {
    json.begin_object().field("file", cost.file).field("line", cost.line);
    json.field("self", cost.self).field("total", cost.total).key("text");
    if (cost.line >= 1 && cost.line <= source.size())
      json.value(source[cost.line - 1]);
    else
      json.null();
    if (!text.modified.empty()) json.field("source_modified", true);
    json.end_object();
  }
}

// Empty unless a sample has a line in a file whose path ends with `file`.
std::vector<LineCost> costs_in_file(const ReportSubject& subject, std::string_view file) {
  return line_costs(subject.profile, subject.totals.samples, subject.weight, [&](const SourceLine& line) {
    return line.line != 0 && ends_with_path(subject.profile.frames.string(line.file), file);
  });
}

std::vector<LineCost> costs_in_function(const ReportSubject& subject, const Label& function) {
  const FrameTable& frames = subject.profile.frames;
  const FunctionNames names(frames);
  std::vector<bool> is_it(frames.function_count());
  for (FunctionId id = 0; id < is_it.size(); ++id)
    is_it[id] = names.of(frames, id).unique_name == function.name;
  return line_costs(subject.profile, subject.totals.samples, subject.weight,
                    [&](const SourceLine& line) -> bool { return is_it[line.function]; });
}

template <class Visit>
void for_each_file(const ReportSubject& subject, std::span<const LineCost> costs, const std::string& folder,
                   Visit visit) {
  while (!costs.empty()) {
    const std::string_view file = costs.front().file;
    const auto end =
        std::find_if(costs.begin(), costs.end(), [&](const LineCost& cost) { return cost.file != file; });
    visit(std::span(costs.begin(), end), read_source(subject, file, folder));
    costs = {end, costs.end()};
  }
}

}  // namespace
}  // namespace rootward::report

namespace rootward {

Result<> write_lines(const Report& report, const std::string& name, const std::string& source_folder) {
  using namespace report;
  const ReportSubject& subject = report.subject;
  const CallTree tree(subject.profile, subject.totals, subject.weight, {.function = true});
  std::vector<LineCost> costs;
  if (!names_function(tree, name)) costs = costs_in_file(subject, name);
  const Label* function = nullptr;
  if (costs.empty()) {
    RW_ASSIGN(const std::vector<bool> found, find_function(tree, name));
    function = &label_found(tree, found);
    costs = costs_in_function(subject, *function);
  }
  const std::string title = function != nullptr ? std::string(function->name) : name;
  if (std::all_of(costs.begin(), costs.end(), [](const LineCost& cost) { return cost.line == 0; }))
    return Error{subject.name + " has no source lines for " + title,
                 subject.event.kind == EventKind::calls
                     ? "Calls are timed by function. For lines, sample with 'rootward record'."
                     : "Build with -g or install the debug file, and record again. Leave out --no-inline.\n"
                       "For text, use perf script -F +srcline --full-source-path."};
  if (!report.options.json) {
    write_heading(report);
    report.out.write(report.terminal.paint(report.terminal.wrap(printable(title)), Ink::bold));
    for_each_file(subject, costs, source_folder,
                  [&](auto of_file, auto source) { write_file_table(report, of_file, source); });
    return {};
  }
  JsonWriter json(report.out);
  write_subject_fields(subject, json.begin_object());
  if (function != nullptr) {
    write_label_fields(*function, json.key("function").begin_object());
    json.end_object();
  } else {
    json.key("function").null();
  }
  json.key("lines").begin_array();
  for_each_file(subject, costs, source_folder,
                [&](auto of_file, auto source) { write_file_json(of_file, source, json); });
  json.end_array().end_object();
  return {};
}

}  // namespace rootward
