// Draws a tree so that depth costs no width: a row with no line to it is called by the row above,
// and only where calls branch are they indented. Recursion is drawn once, with its count.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/outline.h"
#include "base/text.h"
#include "output/report/parts.h"

namespace rootward::report {
namespace {

constexpr std::size_t kLongestCycle = 32;
constexpr std::size_t kFewestRepeats = 3;

// Lines kept at each end of a long chain, when the number of rows is limited.
constexpr std::size_t kChainEnds = 16;

struct DrawnRow {
  OutlineRow row;
  std::size_t repeats = 1;
  std::size_t place_in_cycle = 0;
  std::size_t cycle_length = 1;
};

// The cycle that covers most of the start of `chain`: its length, and how often it comes.
std::pair<std::size_t, std::size_t> cycle_at(std::span<const OutlineRow> chain) {
  std::pair<std::size_t, std::size_t> best{1, 1};
  for (std::size_t length = 1; length <= kLongestCycle && length * kFewestRepeats <= chain.size(); ++length) {
    std::size_t end = length;
    while (end < chain.size() && chain[end].label == chain[end - length].label) ++end;
    const std::size_t repeats = end / length;
    if (repeats >= kFewestRepeats && length * repeats > best.first * best.second) best = {length, repeats};
  }
  return best;
}

std::vector<DrawnRow> fold_cycles(std::span<const OutlineRow> chain) {
  std::vector<DrawnRow> drawn;
  while (!chain.empty()) {
    const auto [length, repeats] = cycle_at(chain);
    for (std::size_t place = 0; place < length; ++place) {
      drawn.push_back({chain[place], repeats, place, length});
      for (std::size_t round = 1; round < repeats; ++round)
        drawn.back().row.cost.add_own(chain[round * length + place].cost);
    }
    chain = chain.subspan(length * repeats);
  }
  return drawn;
}

CostLayout tree_layout(Direction direction) {
  return direction == Direction::callers ? CostLayout::total_only : CostLayout::total_first;
}

// Holds one chain of calls at a time, and hands on each line of the table as it is drawn.
class TreeDrawer {
 public:
  using LineSink = std::function<void(const std::vector<Cell>&)>;

  TreeDrawer(const Report& report, const CallTree& tree, Direction direction, LineSink add_line)
      : report_(report), layout_(tree_layout(direction)), tree_(tree), add_line_(std::move(add_line)) {}

  void draw(const Outline& outline, double least_weight) {
    outline.for_each(least_weight, [&](const OutlineRow& row) {
      const bool has_later_sibling = row.heaviest_later_sibling >= least_weight;
      if (chain_.empty() || row.depth <= chain_.back().depth || has_later_sibling) {
        draw_chain(fold_cycles(chain_));
        chain_.clear();
        while (!forks_.empty() && forks_.back().depth >= row.depth) forks_.pop_back();
        if (row.depth > 0) forks_.push_back({row.depth, has_later_sibling});
      }
      chain_.push_back(row);
    });
    draw_chain(fold_cycles(chain_));
  }

 private:
  struct Fork {
    u32 depth;
    bool continues;
  };

  std::string glyph(const char* unicode, const char* ascii) const {
    return report_.terminal.unicode ? unicode : ascii;
  }

  // Shows only the innermost forks when they would leave no room for names, and counts the rest.
  std::string indentation(bool starts_branch) const {
    const std::size_t width = report_.terminal.width;
    const std::size_t most = width == 0 ? 64 : std::max<std::size_t>(width / 8, 4);
    const std::size_t hidden =
        forks_.size() <= most ? 0 : (forks_.size() - most + most / 2) / (most / 2) * (most / 2);
    std::string text = hidden == 0 ? "" : fmt::format("+{} ", hidden);
    for (std::size_t i = hidden; i < forks_.size(); ++i) {
      if (starts_branch && i + 1 == forks_.size())
        text += forks_[i].continues ? glyph("├ ", "+ ") : glyph("└ ", "` ");
      else
        text += forks_[i].continues ? glyph("│ ", "| ") : "  ";
    }
    return text;
  }

  void draw_chain(std::span<const DrawnRow> chain) {
    const bool is_long = report_.options.elides_chains && chain.size() > 3 * kChainEnds;
    const std::size_t gap_start = is_long ? kChainEnds : chain.size();
    const std::size_t gap_end = is_long ? chain.size() - kChainEnds : chain.size();
    for (std::size_t i = 0; i < gap_start; ++i) draw_row(chain[i], i == 0);
    if (is_long) draw_gap(chain.subspan(gap_start, gap_end - gap_start));
    for (std::size_t i = gap_end; i < chain.size(); ++i) draw_row(chain[i], false);
  }

  void draw_gap(std::span<const DrawnRow> hidden) {
    Cost cost{.total = hidden.front().row.cost.total};
    std::size_t frames = 0;
    for (const DrawnRow& each : hidden) {
      cost.add_own(each.row.cost);
      frames += each.repeats;
    }
    std::vector<Cell> cells = cost_cells(report_.subject, layout_, cost);
    cells.push_back({});
    cells.push_back(
        {fmt::format("{} {} frames (--limit 0 shows them)", glyph("…", "..."), with_commas(frames)), Ink::dim,
         indentation(false)});
    add_line_(cells);
  }

  void draw_row(const DrawnRow& drawn, bool starts_branch) {
    const Label& label = tree_.nodes().label(drawn.row.label);
    Cell name = name_cell(label);
    name.before = indentation(starts_branch);
    if (drawn.cycle_length > 1) {
      const bool is_last = drawn.place_in_cycle + 1 == drawn.cycle_length;
      name.before += drawn.place_in_cycle == 0 ? glyph("╭ ", "/ ")
                     : is_last                 ? glyph("╰ ", "\\ ")
                                               : glyph("┊ ", ": ");
    }
    if (drawn.repeats > 1) name.after = glyph(" ×", " x") + with_commas(drawn.repeats);
    std::vector<Cell> cells = cost_cells(report_.subject, layout_, drawn.row.cost);
    cells.push_back(module_cell(label));
    cells.push_back(std::move(name));
    add_line_(cells);
  }

  const Report& report_;
  CostLayout layout_;
  const CallTree& tree_;
  LineSink add_line_;
  std::vector<OutlineRow> chain_;
  std::vector<Fork> forks_;
};

// A flat list, since parsers of JSON give up on deep nesting.
void write_tree_json(const Report& report, const CallTree& tree, const Outline& outline,
                     Direction direction) {
  JsonWriter json(report.out);
  write_subject_fields(report.subject, json.begin_object());
  json.field("direction", direction == Direction::callees ? "top-down" : "bottom-up")
      .key("tree")
      .begin_array();
  std::vector<std::size_t> path;
  std::size_t index = 0;
  outline.for_each(0, [&](const OutlineRow& row) {
    path.resize(row.depth);
    json.begin_object().field("depth", row.depth).key("parent");
    if (path.empty())
      json.null();
    else
      json.value(path.back());
    path.push_back(index++);
    write_label_fields(tree.nodes().label(row.label), json);
    write_cost_fields(report.subject, row.cost, json);
    json.end_object();
  });
  json.end_array().end_object();
}

// Raises the least share of a row until the tree is short enough, and gives that share.
double write_tree_table(const Report& report, const CallTree& tree, const Outline& outline,
                        Direction direction, double whole) {
  constexpr double kSteps[] = {0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50};
  std::vector<Column> columns = cost_columns(report.subject, tree_layout(direction));
  columns.insert(columns.end(), {{"Module", Column::text, 7}, {"Function", Column::name}});
  for (double percent = report.options.least_percent;;) {
    const double least_weight = std::abs(whole) * percent / 100;
    const double* next = std::upper_bound(std::begin(kSteps), std::end(kSteps), percent);
    Table table(report.terminal, columns);
    std::size_t lines = 0;
    TreeDrawer(report, tree, direction, [&](const std::vector<Cell>& line) {
      ++lines;
      table.measure(line);
    }).draw(outline, least_weight);
    if (lines > report.options.most_rows && next != std::end(kSteps)) {
      percent = *next;
      continue;
    }
    table.write_titles(report.out);
    TreeDrawer(report, tree, direction, [&](const std::vector<Cell>& line) {
      table.write_row(line, report.out);
    }).draw(outline, least_weight);
    return percent;
  }
}

bool names_any_thread(const Profile& profile) {
  for (ThreadId id = 0; id < profile.threads.size(); ++id)
    if (!profile.threads[id].comm.empty()) return true;
  return false;
}

}  // namespace
}  // namespace rootward::report

namespace rootward {

Result<> write_tree(const Report& report, const std::string& function, Direction direction) {
  using namespace report;
  const ReportSubject& subject = report.subject;
  Grouping grouping = report.options.grouping;
  grouping.function = true;
  if (!grouping.has_tasks())
    grouping.comm = function.empty() && direction == Direction::callees && names_any_thread(subject.profile);
  const CallTree tree(subject.profile, subject.totals, subject.weight, grouping);
  OutlineOptions options{.direction = direction};
  double whole = subject.total();
  if (!function.empty()) {
    RW_ASSIGN(options.start, find_function(tree, function));
    whole = neighbours(tree, options.start, direction).function.total;
  }
  options.least_weight = std::abs(whole) * report.options.least_percent / 100;
  RW_ASSIGN(const Outline outline, Outline::of(tree, std::move(options)));
  if (report.options.json) {
    write_tree_json(report, tree, outline, direction);
    return {};
  }
  write_heading(report);
  if (subject.totals.samples.empty()) return {};
  const double percent = write_tree_table(report, tree, outline, direction, whole);
  std::string legend = direction == Direction::callees ? "Callees are below their callers."
                                                       : "Callers are below their callees.";
  if (percent > 0)
    legend += fmt::format(" Rows under {}%{} are left out; see --percent-limit.", percent,
                          function.empty() ? "" : " of the first");
  report.out.write(report.terminal.paint(report.terminal.wrap(legend, 0), Ink::dim));
  return {};
}

}  // namespace rootward
