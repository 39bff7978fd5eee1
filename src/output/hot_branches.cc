#include "output/hot_branches.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "output/json_writer.h"
#include "output/terminal.h"

namespace rootward {
namespace {

struct BranchRow {
  FrameId from = 0;
  FrameId to = 0;
  double count = 0;
  double mispredicted = 0;
};

std::vector<BranchRow> rank_branches(const StackTable& stacks, std::span<const Sample> branches) {
  std::vector<BranchRow> rows;
  HashMap<u64, u32> numbers;
  for (const Sample& branch : branches) {
    if (stacks.depth(branch.stack) != 2) continue;
    const auto [number, is_new] = numbers.insert(branch.stack);
    if (is_new) {
      *number = static_cast<u32>(rows.size());
      rows.push_back({stacks.frame(stacks.parent(branch.stack)), stacks.frame(branch.stack)});
    }
    rows[*number].count += branch.count;
    rows[*number].mispredicted += static_cast<double>(branch.value);
  }
  std::stable_sort(rows.begin(), rows.end(),
                   [](const BranchRow& a, const BranchRow& b) { return a.count > b.count; });
  return rows;
}

// "main+0x1c (loop.c:12)".
std::string branch_end_text(const FrameTable& frames, FrameId id) {
  std::string text(frames.function_name(frames.lines(id).front().function));
  if (frames.frame(id).offset != 0) text += fmt::format("+{:#x}", frames.frame(id).offset);
  const SourceLine& line = frames.lines(id).back();
  if (line.line != 0) text += fmt::format(" ({}:{})", base_name(frames.string(line.file)), line.line);
  return printable(text);
}

void write_branch_end(const FrameTable& frames, FrameId id, JsonWriter& json) {
  const FunctionId function = frames.lines(id).front().function;
  json.begin_object()
      .field("function", frames.function_name(function))
      .field("offset", frames.frame(id).offset);
  json.field("module", frames.module_path(function));
  json.field("address", fmt::format("{:#x}", frames.frame(id).address));
  const SourceLine& line = frames.lines(id).back();
  if (line.line != 0) json.field("file", frames.string(line.file)).field("line", line.line);
  json.end_object();
}

void write_branch_json(const FrameTable& frames, std::span<const BranchRow> rows, double total,
                       OutputFile& out) {
  JsonWriter json(out);
  json.begin_object().field("total", total).key("branches").begin_array();
  for (const BranchRow& row : rows) {
    json.begin_object().field("count", row.count).field("mispredicted", row.mispredicted);
    write_branch_end(frames, row.from, json.key("from"));
    write_branch_end(frames, row.to, json.key("to"));
    json.end_object();
  }
  json.end_array().end_object();
}

void write_branch_table(const FrameTable& frames, std::span<const BranchRow> rows, double total,
                        OutputFile& out) {
  const Terminal terminal = Terminal::of(out);
  constexpr std::size_t kNumbersWidth = 34;
  const std::size_t room =
      terminal.width == 0 ? SIZE_MAX : (std::max<std::size_t>(terminal.width, 60) - kNumbersWidth) / 2;
  const auto shown = [&](FrameId id) { return shorten(branch_end_text(frames, id), room, terminal.unicode); };
  std::size_t width = 4;
  for (const BranchRow& row : rows) width = std::max(width, display_width(shown(row.from)));
  width = std::min<std::size_t>(width, 60);
  const std::string heading =
      fmt::format("{:>7} {:>12} {:>8}  {:{}}  To", "Share", "Count", "Missed", "From", width);
  out.write(terminal.paint(heading, Ink::bold) + "\n");
  for (const BranchRow& row : rows)
    out.write(fmt::format("{:>7} {:>12} {:>8}  {:{}}  {}\n", format_share(row.count, total),
                          with_commas(std::llround(row.count)), format_share(row.mispredicted, row.count),
                          shown(row.from), width, shown(row.to)));
}

}  // namespace

void write_hot_branches(const Profile& profile, std::span<const Sample> branches, std::size_t most_rows,
                        bool as_json, OutputFile& out) {
  std::vector<BranchRow> rows = rank_branches(profile.stacks, branches);
  double total = 0;
  for (const BranchRow& row : rows) total += row.count;
  rows.resize(std::min(rows.size(), most_rows));
  (as_json ? write_branch_json : write_branch_table)(profile.frames, rows, total, out);
}

}  // namespace rootward
