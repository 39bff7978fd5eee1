#include "calls/itrace.h"

#include <algorithm>

#include "base/text.h"

namespace rootward::calls {
namespace {

Error itrace_error(const std::string& cause) {
  return usage_error(cause,
                     "cr gives calls. i100usg gives a sample with its stack every 100 us, and i1000ig every "
                     "1,000 instructions. G adds stacks to the file's own samples.");
}

void skip_itrace_separators(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" ,"), text.size()));
}

std::optional<u64> take_itrace_number(std::string_view& text) {
  skip_itrace_separators(text);
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto number = parse_unsigned(text.substr(0, digits));
  if (number) text.remove_prefix(digits);
  return number;
}

Result<> take_itrace_period(std::string_view& text, Itrace& itrace) {
  struct Suffix {
    std::string_view name;
    Itrace::PeriodUnit unit;
    u64 scale;
  };
  static constexpr Suffix kSuffixes[] = {{"i", Itrace::instructions, 1},
                                         {"t", Itrace::ticks, 1},
                                         {"ms", Itrace::nanoseconds, 1'000'000},
                                         {"us", Itrace::nanoseconds, 1'000},
                                         {"ns", Itrace::nanoseconds, 1}};
  const auto number = take_itrace_number(text);
  if (!number) return {};
  itrace.period = std::min<u64>(*number, u64{1} << 40);
  skip_itrace_separators(text);
  if (text.empty()) return {};
  for (const Suffix& suffix : kSuffixes) {
    if (!text.starts_with(suffix.name)) continue;
    text.remove_prefix(suffix.name.size());
    itrace.unit = suffix.unit;
    itrace.period *= suffix.scale;
    return {};
  }
  return itrace_error("the period's unit is none of i, t, ms, us and ns");
}

// As in "e-o+l".
void skip_itrace_flags(std::string_view& text) {
  while (text.size() >= 2 && (text[0] == '+' || text[0] == '-')) text.remove_prefix(2);
}

}  // namespace

Result<Itrace> parse_itrace(std::string_view text) {
  constexpr u64 kWhole = ~u64{0};
  Itrace itrace;
  for (skip_itrace_separators(text); !text.empty(); skip_itrace_separators(text)) {
    const char letter = text.front();
    text.remove_prefix(1);
    switch (letter) {
      case 'b':
      case 'c':
      case 'r': itrace.calls = true; break;
      case 'i':
        itrace.samples = true;
        RW_TRY(take_itrace_period(text, itrace));
        break;
      case 'g': itrace.chain_depth = take_itrace_number(text).value_or(kWhole); break;
      case 'G': itrace.added_chain_depth = take_itrace_number(text).value_or(kWhole); break;
      case 's': itrace.skipped_samples = take_itrace_number(text).value_or(0); break;
      case 'Z': itrace.ignores_times = true; break;
      // Errors are always reported, and perf's other default events have no stacks.
      case 'e': skip_itrace_flags(text); break;
      case 'x':
      case 'w':
      case 'p': break;
      default: return itrace_error("'" + std::string(1, letter) + "' is not supported");
    }
  }
  if (itrace.period == 0) {
    itrace.period = 1;
    itrace.unit = Itrace::instructions;
  }
  if (!itrace.samples && itrace.added_chain_depth == 0) itrace.calls = true;
  return itrace;
}

}  // namespace rootward::calls
