#include "cli/command.h"

#include <algorithm>

#include "base/text.h"

namespace rootward {

void Arguments::text(const std::string& names, const std::string& meta, std::string& target,
                     const std::string& help) {
  const auto parse = [&target](const std::string& value) -> Result<> {
    target = value;
    return {};
  };
  option(names, meta, parse, help);
}

void Arguments::texts(const std::string& names, const std::string& meta, std::vector<std::string>& target,
                      const std::string& help) {
  const auto parse = [&target](const std::string& value) -> Result<> {
    target.push_back(value);
    return {};
  };
  option(names, meta, parse, help);
}

void Arguments::number(const std::string& names, const std::string& meta, std::optional<u64>& target,
                       const std::string& help) {
  const auto parse = [&target](const std::string& value) -> Result<> {
    target = parse_unsigned(value);
    if (!target) return Error{"'" + value + "' is not a whole number"};
    return {};
  };
  option(names, meta, parse, help);
}

void Arguments::choice(const std::string& names, const std::vector<std::string>& choices, std::string& target,
                       const std::string& help) {
  std::string meta;
  for (const std::string& each : choices) meta += (meta.empty() ? "" : "|") + each;
  const auto parse = [&target, choices, meta](const std::string& value) -> Result<> {
    if (std::find(choices.begin(), choices.end(), value) == choices.end())
      return Error{"'" + value + "' is not one of " + meta};
    target = value;
    return {};
  };
  option(names, meta, parse, help);
}

std::vector<CommandEntry>& command_entries() {
  static std::vector<CommandEntry> entries;
  return entries;
}

}  // namespace rootward
