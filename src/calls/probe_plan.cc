#include "calls/probe_plan.h"

#include <Zydis/Register.h>
#include <elf.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "binary/demangle.h"
#include "binary/plt.h"
#include "calls/flow.h"
#include "unwind/unwind_table.h"

namespace rootward::calls {
namespace {

using x86_64::Instruction;

// Functions that end by loading another frame's stack pointer, or that call one that does.
constexpr std::string_view kUnwinders[] = {"_Unwind_RaiseException", "_Unwind_Resume", "_Unwind_ForcedUnwind",
                                           "_Unwind_Resume_or_Rethrow",
                                           "__libunwind_Registers_x86_64_jumpto"};
constexpr std::string_view kLongJumps[] = {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"};
constexpr std::string_view kFiberSwitches[] = {"swapcontext", "jump_fcontext"};

constexpr std::size_t kMostParts = 16;

bool is_among(std::string_view name, std::span<const std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// The glob's part for functions, or nothing if it is meant for other files.
std::optional<std::string> glob_for_file(const std::string& glob, std::string_view path) {
  const std::size_t colon = glob.find(':');
  if (colon == glob.npos || colon == 0 || glob[colon + 1] == ':' || glob[colon - 1] == '[') return glob;
  const std::string files = glob.substr(0, colon);
  const std::string file(files.find('/') == files.npos ? base_name(path) : path);
  return fnmatch(files.c_str(), file.c_str(), 0) == 0 ? std::optional(glob.substr(colon + 1)) : std::nullopt;
}

// The kernel refuses these prefixes, and some versions take an AVX-512 opcode for a jump and emulate that.
bool can_bear_probe(const Instruction& instruction) {
  for (unsigned i = 0; i < instruction.raw.prefix_count; ++i)
    if (std::string_view("\x26\x2e\x36\x3e\xf0").find(static_cast<char>(instruction.raw.prefixes[i].value)) !=
        std::string_view::npos)
      return false;
  const ZydisInstructionCategory category = instruction.meta.category;
  return instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && category != ZYDIS_CATEGORY_INTERRUPT &&
         category != ZYDIS_CATEGORY_IO && category != ZYDIS_CATEGORY_IOSTRINGOP &&
         instruction.mnemonic != ZYDIS_MNEMONIC_UD2 &&
         (instruction.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) == 0;
}

bool loads_stack_pointer(const Instruction& instruction) {
  const auto is = [&](int operand, ZydisRegister name) {
    return instruction.operands[operand].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           instruction.operands[operand].reg.value == name;
  };
  return instruction.mnemonic == ZYDIS_MNEMONIC_MOV && is(0, ZYDIS_REGISTER_RSP) &&
         !is(1, ZYDIS_REGISTER_RBP);
}

u8 operand_register(ZydisRegister name) {
  if (name == ZYDIS_REGISTER_RIP) return Operand::kProbeAddress;
  return ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_GPR64 ? ZydisRegisterGetId(name) : Operand::kNone;
}

Operand target_operand(const Instruction& jump) {
  const ZydisDecodedOperand& target = jump.operands[0];
  if (target.type == ZYDIS_OPERAND_TYPE_REGISTER) return {operand_register(target.reg.value)};
  const i64 displacement = target.mem.disp.value + (target.mem.base == ZYDIS_REGISTER_RIP ? jump.length : 0);
  return {operand_register(target.mem.base), operand_register(target.mem.index),
          static_cast<u8>(std::countr_zero(std::max<unsigned>(target.mem.scale, 1))), true,
          static_cast<i32>(displacement)};
}

class Planner {
 public:
  explicit Planner(const Binary& binary)
      : binary_(binary), elf_(*binary.elf()), stubs_(binary), unwind_(binary) {}

  bool add_function(const ElfSymbol& symbol) {
    const auto function = std::make_shared<ProbedFunction>(
        ProbedFunction{symbol.name, symbol.address, 0, {{symbol.address, symbol.address + symbol.size}}});
    if (!find_entry(*function) || !find_parts(*function)) return false;
    probe_at(function->entry, function).enters = true;
    for (const auto& [start, end] : function->parts)
      sweep(start, end,
            [&](u64 address, const Instruction& instruction) { add_exit(function, address, instruction); });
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
      sweep(symbol.address, symbol.address + symbol.size, [&](u64 address, const Instruction& instruction) {
        if (flow_of(instruction) == Flow::call)
          bodies.push_back(extent_of(direct_target(instruction, address)));
      });
    }
    for (const auto& [start, end] : bodies) {
      bool has_switched = false;
      sweep(start, end, [&](u64 address, const Instruction& instruction) {
        const Flow flow = flow_of(instruction);
        if (has_switched && (flow == Flow::indirect_jump || flow == Flow::ret) && can_bear_probe(instruction))
          probe_at(address, nullptr).transfer = transfer;
        has_switched = !instruction.ends_path() && (has_switched || loads_stack_pointer(instruction));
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
  // False unless the bytes are instructions up to exactly `end`.
  template <class Visit>
  bool sweep(u64 start, u64 end, Visit visit) const {
    Bytes code = elf_.bytes_at(start);
    Instruction instruction;
    for (; start < end && instruction.decode(code);
         start += instruction.length, code = code.subspan(instruction.length))
      visit(start, instruction);
    return start == end;
  }

  // Of the function or cold part around `address`. Empty if neither symbols nor unwind tables know it.
  std::pair<u64, u64> extent_of(u64 address) {
    if (const auto symbol = binary_.function_at(address); symbol && symbol->size != 0)
      return {symbol->address, symbol->address + symbol->size};
    const u64 start = unwind_.function_start(address);
    u64 end = start;
    Instruction instruction;
    while (start != 0 && unwind_.function_start(end) == start && instruction.decode(elf_.bytes_at(end)))
      end += instruction.length;
    return {start, end};
  }

  // Whether the function has anything on the stack there, and so cannot be leaving.
  bool has_frame_at(u64 address) {
    const Rule rule = unwind_.rule(address, false);
    return (rule.flags & Rule::inferred) == 0 &&
           (rule.kind == Rule::from_fp || (rule.kind == Rule::from_sp && rule.cfa_offset > 8));
  }

  // What cannot bear a probe is never a push or a branch, so the stack pointer is still the same after it.
  bool find_entry(ProbedFunction& function) const {
    Instruction instruction;
    for (function.entry = function.start; function.contains(function.entry);
         function.entry += instruction.length) {
      if (!instruction.decode(elf_.bytes_at(function.entry))) return false;
      if (can_bear_probe(instruction)) return true;
      if (flow_of(instruction) != Flow::none) return false;
    }
    return false;
  }

  // A stripped file has no symbol for a cold part, but a tail call would have emptied the frame.
  bool is_own_part(u64 jump, u64 target) {
    const auto symbol = binary_.function_at(target);
    return symbol && symbol->size != 0 ? !owner_of_cold_part(symbol->name).empty() : has_frame_at(jump);
  }

  // False if the function may hold data, in which a probe would do harm.
  bool find_parts(ProbedFunction& function) {
    std::set<u64> instructions;
    std::vector<u64> targets;
    for (std::size_t part = 0; part < function.parts.size(); ++part) {
      const auto [start, end] = function.parts[part];
      const bool is_code = sweep(start, end, [&](u64 address, const Instruction& instruction) {
        instructions.insert(address);
        // glibc jumps over a lock prefix while there is one thread.
        if ((instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0) instructions.insert(address + 1);
        if (const Flow flow = flow_of(instruction); flow != Flow::jump && flow != Flow::conditional) return;
        const u64 target = targets.emplace_back(direct_target(instruction, address));
        if (!function.contains(target) && function.parts.size() < kMostParts && is_own_part(address, target))
          function.parts.push_back(extent_of(target));
      });
      if (!is_code) return false;
    }
    return std::all_of(targets.begin(), targets.end(), [&](u64 target) {
      return !function.contains(target) || instructions.contains(target);
    });
  }

  void add_exit(const std::shared_ptr<ProbedFunction>& function, u64 address,
                const Instruction& instruction) {
    const Flow flow = flow_of(instruction);
    if (!can_bear_probe(instruction)) return;
    if (flow == Flow::ret) probe_at(address, function).exit = Probe::ret;
    if (flow == Flow::indirect_jump && instruction.mnemonic == ZYDIS_MNEMONIC_JMP && !has_frame_at(address)) {
      Probe& probe = probe_at(address, function);
      probe.exit = Probe::indirect_jump;
      probe.operand = target_operand(instruction);
    }
    // jrcxz and loop test no flags.
    if (flow != Flow::jump && (flow != Flow::conditional || instruction.opcode >= 0xe0)) return;
    // A loop back to the entry must not count as another call.
    const u64 target = direct_target(instruction, address);
    const bool loops = target >= function->start && target <= function->entry;
    if (function->contains(target) && !loops) return;
    Probe& probe = probe_at(address, function);
    probe.exit = flow == Flow::jump ? Probe::jump : Probe::conditional_jump;
    probe.condition = instruction.opcode & 15;
    probe.operand = {Operand::kFlags};
    probe.target = target;
    if (const auto stub = stubs_.stub_at(target)) probe.target_symbol = stub->name;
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
  std::map<u64, Probe> probes_;
};

bool condition_holds(u8 condition, u64 flags) {
  const auto flag = [flags](int bit) { return (flags >> bit & 1) != 0; };
  const bool carry = flag(0), parity = flag(2), zero = flag(6), sign = flag(7), overflow = flag(11);
  const bool holds[] = {
      overflow, carry, zero, carry || zero, sign, parity, sign != overflow, zero || sign != overflow};
  return holds[condition / 2] != (condition % 2 != 0);
}

}  // namespace

bool ProbedFunction::contains(u64 address) const {
  return std::any_of(parts.begin(), parts.end(),
                     [address](const auto& part) { return address >= part.first && address < part.second; });
}

std::optional<u64> Probe::jump_target(u64 value, u64 bias) const {
  if (exit == indirect_jump) return value;
  if (exit == jump || (exit == conditional_jump && condition_holds(condition, value))) return target + bias;
  return std::nullopt;
}

bool can_probe(const ElfFile& elf, u64 address) {
  Instruction instruction;
  return instruction.decode(elf.bytes_at(address)) && can_bear_probe(instruction);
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
