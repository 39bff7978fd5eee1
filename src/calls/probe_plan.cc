#include "calls/probe_plan.h"

#include <elf.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "binary/demangle.h"
#include "binary/mapped_file.h"
#include "binary/plt.h"
#include "calls/cold_part.h"
#include "runtimes/list.h"
#include "unwind/unwind_table.h"

namespace rootward::calls {
namespace {

// Functions that end by loading another frame's stack pointer, or that call one that does.
constexpr std::string_view kUnwinders[] = {"_Unwind_RaiseException",
                                           "_Unwind_Resume",
                                           "_Unwind_ForcedUnwind",
                                           "_Unwind_Resume_or_Rethrow",
                                           "__libunwind_Registers_x86_64_jumpto",
                                           "__libunwind_Registers_arm64_jumpto"};
constexpr std::string_view kLongJumps[] = {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"};
constexpr std::string_view kFiberSwitches[] = {"swapcontext", "jump_fcontext"};

constexpr std::size_t kMostParts = 16;

bool is_among(std::string_view name, std::span<const std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// `files` is a glob for names or for paths, a library's short name such as libc, or any path to the file.
bool names_file(const std::string& files, std::string_view path) {
  if (files.find('/') != files.npos)
    return fnmatch(files.c_str(), std::string(path).c_str(), 0) == 0 || real_path(files) == path;
  const std::string name(base_name(path));
  return fnmatch(files.c_str(), name.c_str(), 0) == 0 || name.starts_with(files + ".so");
}

// The glob's part for functions, or nothing if it is meant for other files.
std::optional<std::string> glob_for_file(const std::string& glob, std::string_view path) {
  const std::size_t colon = glob.find(':');
  if (colon == glob.npos || colon == 0 || glob[colon + 1] == ':' || glob[colon - 1] == '[') return glob;
  return names_file(glob.substr(0, colon), path) ? std::optional(glob.substr(colon + 1)) : std::nullopt;
}

std::optional<ProbeSite> site_at(const ElfFile& elf, u64 address) {
  return (elf.arch() == Arch::aarch64 ? aarch64_probe_site : x86_64_probe_site)(elf.bytes_at(address),
                                                                                address);
}

class Planner {
 public:
  explicit Planner(const Binary& binary)
      : binary_(binary),
        elf_(*binary.elf()),
        stubs_(binary),
        unwind_(binary),
        moves_stacks_(calling_rules_of(elf_).moves_stacks) {}

  bool add_function(const ElfSymbol& symbol) {
    const auto function = std::make_shared<ProbedFunction>(
        ProbedFunction{symbol.name, symbol.address, 0, {{symbol.address, symbol.address + symbol.size}}});
    function->stack_may_move = moves_stacks_;
    Body body;
    if (!find_entry(*function) || !find_parts(*function, body)) return false;
    std::vector<Probe> exits;
    for (const auto& [address, site] : body.sites) {
      std::optional<Probe> exit = exit_at(*function, address, site);
      if (!exit) continue;
      if (site.can_bear_probe || move_back(*exit, body))
        exits.push_back(*exit);
      else if (exit->exit == Probe::ret && elf_.arch() == Arch::aarch64)
        return false;
    }
    probe_at(function->entry, function).enters = true;
    for (Probe& exit : exits) {
      Probe& probe = probe_at(exit.address, function);
      exit.function = probe.function;
      exit.enters = probe.enters;
      exit.transfer = probe.transfer;
      probe = std::move(exit);
    }
    return true;
  }

  void add_suspension(const ElfSymbol& symbol) {
    ProbedFunction function{.start = symbol.address,
                            .parts = {{symbol.address, symbol.address + symbol.size}}};
    if (find_entry(function)) probe_at(function.entry, nullptr).transfer = Probe::suspends;
  }

  void add_landings(const ElfSymbol& symbol, Probe::Transfer transfer, bool in_callees = false) {
    std::vector<std::pair<u64, u64>> bodies = {{symbol.address, symbol.address + symbol.size}};
    if (in_callees) {
      sweep(symbol.address, symbol.address + symbol.size, [&](u64 /*address*/, const ProbeSite& site) {
        if (site.flow == Flow::call) bodies.push_back(extent_of(site.target));
      });
    }
    for (const auto& [start, end] : bodies) {
      bool has_switched = false;
      sweep(start, end, [&](u64 address, const ProbeSite& site) {
        if (has_switched && (site.flow == Flow::indirect_jump || site.flow == Flow::ret) &&
            site.can_bear_probe)
          probe_at(address, nullptr).transfer = transfer;
        has_switched = !site.ends_path && (has_switched || site.loads_stack_pointer);
      });
    }
  }

  std::vector<Probe> take_probes() {
    std::vector<Probe> probes;
    probes.reserve(probes_.size());
    for (auto& [address, probe] : probes_) probes.push_back(std::move(probe));
    return probes;
  }

 private:
  // A function's instructions, and where its jumps lead.
  struct Body {
    std::map<u64, ProbeSite> sites;
    std::set<u64> targets;
  };

  // False unless the bytes are instructions up to exactly `end`.
  template <class Visit>
  bool sweep(u64 start, u64 end, Visit visit) const {
    for (std::optional<ProbeSite> site; start < end && (site = site_at(elf_, start)); start += site->length)
      visit(start, *site);
    return start == end;
  }

  // Of the function or cold part around `address`. Empty if neither symbols nor unwind tables know it.
  std::pair<u64, u64> extent_of(u64 address) {
    if (const auto symbol = binary_.function_at(address); symbol && symbol->size != 0)
      return {symbol->address, symbol->address + symbol->size};
    const u64 start = unwind_.function_start(address);
    u64 end = start;
    for (std::optional<ProbeSite> site;
         start != 0 && unwind_.function_start(end) == start && (site = site_at(elf_, end));)
      end += site->length;
    return {start, end};
  }

  // Whether the function has anything on the stack there, and so cannot be leaving.
  bool has_frame_at(u64 address) {
    const Rule rule = unwind_.rule(address, false);
    return (rule.flags & Rule::inferred) == 0 &&
           (rule.kind == Rule::from_fp ||
            (rule.kind == Rule::from_sp && rule.cfa_offset > abi_of(elf_.arch()).call_pushes));
  }

  // What cannot bear a probe is never a push or a branch, so the stack pointer is still the same after it.
  bool find_entry(ProbedFunction& function) const {
    for (function.entry = function.start; function.contains(function.entry);) {
      const std::optional<ProbeSite> site = site_at(elf_, function.entry);
      if (site && site->can_bear_probe) return true;
      if (!site || site->flow != Flow::none || site->bars_probes_after) return false;
      function.entry += site->length;
    }
    return false;
  }

  // A stripped file has no symbol for a cold part, but a tail call would have emptied the frame.
  bool is_own_part(u64 jump, u64 target) {
    const auto symbol = binary_.function_at(target);
    return symbol && symbol->size != 0 ? !owner_of_cold_part(symbol->name).empty() : has_frame_at(jump);
  }

  // False if the function may hold data, in which a probe would do harm.
  bool find_parts(ProbedFunction& function, Body& body) {
    std::set<u64> instructions;
    for (std::size_t part = 0; part < function.parts.size(); ++part) {
      const auto [start, end] = function.parts[part];
      const bool is_code = sweep(start, end, [&](u64 address, const ProbeSite& site) {
        body.sites.emplace(address, site);
        instructions.insert(address);
        if (site.has_optional_prefix) instructions.insert(address + 1);
        if (site.flow != Flow::jump && site.flow != Flow::conditional) return;
        body.targets.insert(site.target);
        if (!function.contains(site.target) && function.parts.size() < kMostParts &&
            is_own_part(address, site.target))
          function.parts.push_back(extent_of(site.target));
      });
      if (!is_code) return false;
    }
    return leave_out_literals(function, body) &&
           std::all_of(body.targets.begin(), body.targets.end(), [&](u64 target) {
             return !function.contains(target) || instructions.contains(target);
           });
  }

  // False if it takes an address in its own middle that is no switch's, and so that of data of unknown size.
  static bool leave_out_literals(const ProbedFunction& function, Body& body) {
    std::vector<std::pair<u64, u8>> literals;
    bool has_switch = false;
    for (const auto& [address, site] : body.sites) {
      has_switch = has_switch || site.flow == Flow::indirect_jump;
      if (site.literal && *site.literal != function.start && function.contains(*site.literal))
        literals.emplace_back(*site.literal, site.literal_size);
    }
    for (const auto& [start, size] : literals) {
      if (size == 0 && !has_switch) return false;
      body.sites.erase(body.sites.lower_bound(start), body.sites.lower_bound(start + size));
    }
    return true;
  }

  std::optional<Probe> exit_at(const ProbedFunction& function, u64 address, const ProbeSite& site) {
    if (site.flow == Flow::ret) return Probe{.address = address, .exit = Probe::ret};
    if (site.flow == Flow::indirect_jump && site.operand && !has_frame_at(address))
      return Probe{.address = address, .exit = Probe::indirect_jump, .operand = *site.operand};
    if (site.flow != Flow::jump && (site.flow != Flow::conditional || !site.operand)) return std::nullopt;
    // A loop back to the entry must not count as another call.
    const bool loops = site.target >= function.start && site.target <= function.entry;
    if (function.contains(site.target) && !loops) return std::nullopt;
    const auto stub = stubs_.stub_at(site.target);
    return Probe{.address = address,
                 .exit = site.flow == Flow::jump ? Probe::jump : Probe::conditional_jump,
                 .condition = site.condition,
                 .target = site.target,
                 .target_symbol = stub ? stub->name : std::string_view{},
                 .operand = site.operand.value_or(Operand{})};
  }

  // A return that authenticates its address cannot bear a probe, but the end of the epilogue before it can.
  bool move_back(Probe& exit, const Body& body) {
    const auto site = body.sites.find(exit.address);
    if (exit.exit != Probe::ret || site == body.sites.begin() || body.targets.contains(exit.address))
      return false;
    const auto& [address, before] = *std::prev(site);
    const Rule rule = unwind_.rule(address, false);
    if (before.flow != Flow::none || !before.can_bear_probe || rule.kind != Rule::from_sp) return false;
    exit.address = address;
    exit.still_to_pop = rule.cfa_offset - abi_of(elf_.arch()).call_pushes;
    return true;
  }

  Probe& probe_at(u64 address, const std::shared_ptr<ProbedFunction>& function) {
    Probe& probe = probes_[address];
    probe.address = address;
    if (function && !probe.enters) probe.function = function;
    return probe;
  }

  const Binary& binary_;
  const ElfFile& elf_;
  PltStubs stubs_;
  UnwindTable unwind_;
  const bool moves_stacks_;
  std::map<u64, Probe> probes_;
};

}  // namespace

bool ProbedFunction::contains(u64 address) const {
  return std::any_of(parts.begin(), parts.end(),
                     [address](const auto& part) { return address >= part.first && address < part.second; });
}

std::optional<u64> Probe::jump_target(u64 value, u64 bias) const {
  if (exit == indirect_jump) return value;
  if (exit == jump || (exit == conditional_jump && condition.holds(value))) return target + bias;
  return std::nullopt;
}

bool can_probe(const ElfFile& elf, u64 address) {
  const std::optional<ProbeSite> site = site_at(elf, address);
  return site && site->can_bear_probe;
}

ProbePlan plan_probes(const Binary& binary, const std::vector<std::string>& globs) {
  std::vector<std::optional<std::string>> wanted;
  wanted.reserve(globs.size());
  for (const std::string& glob : globs) wanted.push_back(glob_for_file(glob, binary.identity().path));
  ProbePlan plan{.matches = std::vector<std::size_t>(globs.size())};
  Planner planner(binary);
  std::optional<u64> last_matched;
  for (const ElfSymbol& symbol : binary.functions()) {
    if (symbol.name == "_dl_debug_state") plan.loader_hook = symbol.address;
    if (is_among(symbol.name, kUnwinders)) planner.add_landings(symbol, Probe::lands);
    if (is_among(symbol.name, kLongJumps)) planner.add_landings(symbol, Probe::lands, true);
    if (is_among(symbol.name, kFiberSwitches)) planner.add_suspension(symbol);
    if (is_among(symbol.name, kFiberSwitches) || symbol.name == "setcontext")
      planner.add_landings(symbol, Probe::switches);
    if (symbol.size == 0 || !owner_of_cold_part(symbol.name).empty()) continue;

    const std::string mangled(symbol.name);
    const std::string name = demangle(mangled);
    bool matches = false;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i] ||
          (fnmatch(wanted[i]->c_str(), name.c_str(), 0) != 0 && *wanted[i] != name && *wanted[i] != mangled))
        continue;
      ++plan.matches[i];
      matches = true;
    }
    if (matches && symbol.type == STT_GNU_IFUNC) {
      if (!name.starts_with('_')) plan.indirect.push_back(name);
    } else if (matches && std::exchange(last_matched, symbol.address) != symbol.address) {
      planner.add_function(symbol) ? void(++plan.functions) : plan.unprobeable.push_back(name);
    }
  }
  plan.probes = planner.take_probes();
  return plan;
}

}  // namespace rootward::calls
