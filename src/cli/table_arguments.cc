#include "cli/table_arguments.h"

#include <charconv>

namespace rootward {

void declare_weight(Arguments& arguments, std::optional<Weight>& weight, const std::string& help) {
  const auto parse = [&weight](const std::string& text) -> Result<> {
    if (text != "count" && text != "value") return Error{"'" + text + "' is not one of count|value"};
    weight = text == "count" ? Weight::count : Weight::value;
    return {};
  };
  arguments.option("--weight", "count|value", parse, help);
}

void TableArguments::declare(Arguments& arguments) {
  const auto parse_percent = [this](std::string_view text) -> Result<> {
    if (text.ends_with('%')) text.remove_suffix(1);
    const auto [end, error] = std::from_chars(text.begin(), text.end(), percent_.emplace());
    if (error == std::errc{} && end == text.end() && *percent_ >= 0 && *percent_ <= 100) return {};
    return Error{"'" + std::string(text) + "' is not a number from 0 to 100"};
  };
  arguments.flag("--json", json_, "Write JSON");
  arguments.number("--limit", "N", limit_,
                   "At most N rows; 0 for all (default: all, or a screenful on a terminal)");
  arguments.option("--percent-limit", "PERCENT", parse_percent, "Leave out rows that weigh less");
  declare_weight(arguments, weight, "Weigh by samples, or by the event's own quantity");
}

void TableArguments::apply(ReportOptions& options, const OutputFile& out, bool is_tree) const {
  const bool is_screen = out.is_terminal() && !json_;
  const u64 limit = limit_.value_or(!is_screen || percent_ ? 0 : is_tree ? 100 : 30);
  options.json = json_;
  options.most_rows = limit == 0 ? SIZE_MAX : limit;
  options.least_percent = percent_.value_or(!is_tree || json_ ? 0 : limit != 0 ? 0.1 : 0.5);
  options.elides_chains = limit_ ? limit != 0 : is_screen;
}

}  // namespace rootward
