#include "collectors/trace/return_sites.h"

#include "calls/probe_plan.h"

namespace rootward::trace {

std::map<u64, ReturnSites> find_return_sites(const std::string& path, const std::vector<u64>& entries) {
  std::map<u64, ReturnSites> found;
  for (const u64 entry : entries) found[entry] = {};
  const Result<std::shared_ptr<Binary>> opened = open_binary(path);
  if (!opened) return found;
  const Binary& binary = **opened;
  const ElfFile& elf = *binary.elf();
  std::vector<std::string> symbols;
  const bool is_cpp =
      as_text(elf.section(".dynstr").bytes).find("__gxx_personality_v0") != std::string_view::npos;
  for (const u64 entry : entries) {
    const auto symbol = binary.function_at(elf.address_of_offset(entry).value_or(0));
    if (symbol) symbols.emplace_back(symbol->name);
    found[entry].may_throw =
        is_cpp || (symbol && (symbol->name.starts_with("_Z") || symbol->name.starts_with("_R")));
  }

  const calls::ProbePlan plan = calls::plan_probes(binary, symbols);
  const auto sites_of = [&](const calls::Probe& probe) {
    const auto sites =
        found.find(probe.function ? elf.offset_of_address(probe.function->start).value_or(0) : 0);
    return sites != found.end() ? &sites->second : nullptr;
  };
  for (const calls::Probe& probe : plan.probes)
    if (ReturnSites* sites = sites_of(probe)) sites->is_complete = true;
  for (const calls::Probe& probe : plan.probes) {
    ReturnSites* sites = sites_of(probe);
    if (sites == nullptr || probe.exit == calls::Probe::none) continue;
    const std::optional<u64> offset = elf.offset_of_address(probe.address);
    // A return at the very entry would share its instruction with the entry's probe, in no set order.
    if (offset && probe.exit == calls::Probe::ret && probe.still_to_pop == 0 && !probe.enters)
      sites->offsets.push_back(*offset);
    else
      sites->is_complete = false;
  }
  return found;
}

}  // namespace rootward::trace
