#include <algorithm>

#include "base/text.h"
#include "output/json_writer.h"
#include "output/table.h"
#include "sinks/print/durations.h"
#include "sinks/print/hit_printers.h"

namespace rootward::trace {
namespace {

struct Rank {
  const char* name;
  unsigned percent;
  int expendable;
};

constexpr Rank kRanks[] = {{"min", 0, 3}, {"p50", 50, 0}, {"p90", 90, 2}, {"p99", 99, 1}, {"max", 100, 0}};

class SummaryPrinter final : public HitPrinter {
 public:
  SummaryPrinter(OutputFile& out, bool as_json) : out_(out), as_json_(as_json) {}

  void on_hit(const Hit& hit) override {
    rows_.resize(std::max<std::size_t>(rows_.size(), hit.sample.event + 1));
    Row& row = rows_[hit.sample.event];
    row.event = hit.event;
    ++row.count;
    row.errors += hit.error() != 0 ? 1 : 0;
    row.value += static_cast<u64>(hit.sample.value);
    if (const std::optional<u64> duration = hit.duration()) row.durations.add(*duration);
  }

  void on_finish() override {
    std::erase_if(rows_, [](const Row& row) { return row.count == 0; });
    std::stable_sort(rows_.begin(), rows_.end(), [](const Row& a, const Row& b) {
      return std::pair(a.durations.total(), a.count) > std::pair(b.durations.total(), b.count);
    });
    if (as_json_)
      write_json();
    else if (!rows_.empty())
      write_table();
  }

 private:
  struct Row {
    const TracedEvent* event = nullptr;
    u64 count = 0;
    u64 errors = 0;
    u64 value = 0;
    Durations durations;
  };

  void write_json() {
    JsonWriter json(out_);
    for (const Row& row : rows_) {
      json.begin_object()
          .field("event", row.event->name)
          .field("count", row.count)
          .field("errors", row.errors);
      if (!row.event->factors.empty()) json.field("value", row.value);
      if (!row.durations.empty()) {
        json.field("total_ns", row.durations.total());
        for (const Rank& rank : kRanks)
          json.field(std::string(rank.name) + "_ns", row.durations.percentile(rank.percent));
      }
      json.end_object();
    }
  }

  void write_table() {
    const bool has_values =
        std::any_of(rows_.begin(), rows_.end(), [](const Row& row) { return !row.event->factors.empty(); });
    std::vector<Column> columns{{"count"}, {"errors"}, {"total"}};
    for (const Rank& rank : kRanks) columns.push_back({rank.name, Column::number, rank.expendable});
    if (has_values) columns.push_back({"value"});
    columns.push_back({"event", Column::name});
    const Terminal terminal = Terminal::of(out_);
    Table table(terminal, std::move(columns));
    for (const Row& row : rows_) {
      const auto time = [&](u64 span) {
        return Cell{row.durations.empty() ? "-" : format_duration(static_cast<double>(span))};
      };
      std::vector<Cell> cells{
          {with_commas(row.count)},
          {row.event->is_call() ? with_commas(row.errors) : "-", row.errors > 0 ? Ink::red : Ink::plain},
          time(row.durations.total())};
      for (const Rank& rank : kRanks) cells.push_back(time(row.durations.percentile(rank.percent)));
      if (has_values)
        cells.push_back({row.event->factors.empty()       ? "-"
                         : row.event->unit == Unit::bytes ? format_size(row.value)
                                                          : with_commas(row.value)});
      cells.push_back({row.event->name});
      table.add(std::move(cells));
    }
    table.write(out_);
  }

  OutputFile& out_;
  const bool as_json_;
  std::vector<Row> rows_;  // By EventId.
};

}  // namespace

std::unique_ptr<HitPrinter> make_summary_printer(OutputFile& out, bool as_json) {
  return std::make_unique<SummaryPrinter>(out, as_json);
}

}  // namespace rootward::trace
