#include "os/process_status.h"

#include "base/text.h"
#include "os/file.h"

namespace rootward {

ProcessStatus::ProcessStatus(const std::string& pid) {
  if (const Result<std::string> text = read_file("/proc/" + pid + "/status")) text_ = "\n" + *text;
}

std::string_view ProcessStatus::field(std::string_view name) const {
  const std::string key = "\n" + std::string(name) + ":";
  const std::size_t start = text_.find(key);
  if (start == std::string::npos) return {};
  const std::string_view rest = std::string_view(text_).substr(start + key.size());
  return trim(rest.substr(0, rest.find('\n')));
}

std::vector<u64> ProcessStatus::numbers(std::string_view name, int base) const {
  std::vector<u64> found;
  std::string_view line = field(name);
  while (const std::optional<u64> number = parse_unsigned(take_word(line), base)) found.push_back(*number);
  return found;
}

std::optional<u64> ProcessStatus::last_number(std::string_view name, int base) const {
  const std::vector<u64> found = numbers(name, base);
  return found.empty() ? std::nullopt : std::optional(found.back());
}

}  // namespace rootward
