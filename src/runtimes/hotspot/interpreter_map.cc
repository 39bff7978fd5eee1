#include "runtimes/hotspot/interpreter_map.h"

#include <algorithm>

namespace rootward::hotspot {

InterpreterMap::InterpreterMap(const CodeCache& cache, Target target, Scan scan) {
  constexpr u64 kLargestCodelet = 64 << 10;
  constexpr u64 kLargestInterpreter = 4 << 20;
  u64 total = 0;
  for (const NamedCode& codelet : cache.read_codelets()) {
    const u64 size = std::min(codelet.code.end - codelet.code.begin, kLargestCodelet);
    if ((total += size) > kLargestInterpreter) break;
    const bool is_entry = codelet.name.find("method entry point") != std::string::npos;
    scan(codelet, is_entry, target.up_to(codelet.code.begin, size), frameless_);
    if (codelet.name.ends_with("return entry points")) return_entries_.push_back(codelet.code);
  }
}

bool InterpreterMap::is_return_entry(u64 address) const {
  return std::ranges::any_of(return_entries_, [&](const CodeRange& code) { return code.contains(address); });
}

const FramelessCode* InterpreterMap::frameless_at(u64 address) const {
  const auto found =
      std::partition_point(frameless_.begin(), frameless_.end(),
                           [&](const FramelessCode& part) { return part.code.end <= address; });
  return found != frameless_.end() && found->code.contains(address) ? &*found : nullptr;
}

}  // namespace rootward::hotspot
