#include "unwind/aarch64_inference.h"

#include "base/hash_map.h"
#include "unwind/aarch64_path.h"

namespace rootward::aarch64 {
namespace {

constexpr int kMostInstructions = 4000;

// A prologue or an epilogue, with what a compiler schedules into it, is seldom longer.
constexpr u64 kLongestPrologue = 32 * kInstructionSize;

constexpr Rule kAtEntry{.kind = Rule::from_sp};

bool same_frame(const Rule& a, const Rule& b) {
  return a.kind == b.kind && a.cfa_offset == b.cfa_offset && a.return_offset == b.return_offset &&
         a.fp_offset == b.fp_offset;
}

// A call that never returns needs no care: it leaves the link register unknown, so a path that runs on
// into the next function finds no return address.
class Explorer {
 public:
  // It looks for `goal`, or else for a return.
  explicit Explorer(CodeView& code, std::optional<u64> goal = std::nullopt) : code_(code), goal_(goal) {}

  std::optional<Rule> explore(Path start) {
    paths_.push_back(std::move(start));
    while (!paths_.empty()) {
      Path path = std::move(paths_.back());
      paths_.pop_back();
      if (std::optional<Rule> rule = follow(path)) return rule;
    }
    return std::nullopt;
  }

 private:
  std::optional<Rule> follow(Path& path) {
    while (path.address != goal_) {
      if (++instructions_ > kMostInstructions || !visited_.insert(path.address).second) return std::nullopt;
      if (code_.table_rule(path.address)) return std::nullopt;
      const Instruction instruction(code_.bytes_at(path.address));
      const u64 target = path.address + instruction.immediate;
      if (instruction.kind == Instruction::ret) return goal_ ? std::nullopt : path.leave(instruction.base);
      if (instruction.kind == Instruction::jump) {
        if (is_tail_call(target)) return goal_ ? std::nullopt : path.leave();
        path.address = target;
        continue;
      }
      if (instruction.ends_path()) return std::nullopt;
      if (instruction.kind == Instruction::conditional) paths_.emplace_back(path).address = target;
      path.execute(instruction);
    }
    return path.arrive();
  }

  bool is_tail_call(u64 target) {
    const std::optional<Rule> rule = code_.table_rule(target);
    const Segment plt = code_.plt();
    return rule ? same_frame(*rule, kAtEntry) : target - plt.address < plt.bytes.size();
  }

  CodeView& code_;
  const std::optional<u64> goal_;
  std::vector<Path> paths_;
  HashMap<u64, bool> visited_;
  int instructions_ = 0;
};

// Runs to the end of a stretch without calls or branches, and gives its last instruction.
Instruction run_straight(CodeView& code, Path& path) {
  for (const u64 start = path.address;;) {
    const Instruction instruction(code.bytes_at(path.address));
    if (instruction.ends_path() || instruction.is_call() || instruction.kind == Instruction::conditional ||
        instruction.kind == Instruction::system_call || path.address - start >= kLongestPrologue)
      return instruction;
    path.execute(instruction);
  }
}

// Whether the tables' rule gives the same caller as one that was inferred.
bool agrees(const Rule& table, const Rule& inferred) {
  // The frame pointer is of use until an epilogue reloads it.
  if (table.kind != inferred.kind)
    return table.kind == Rule::from_sp ? table.fp_offset != 0 && table.cfa_offset > 0
                                       : inferred.fp_offset != 0;
  const auto holds = [](i16 stated, i16 found, i32 frame) {
    return stated == found || (found == 0 && -stated <= frame);
  };
  return table.cfa_offset == inferred.cfa_offset &&
         holds(table.return_offset, inferred.return_offset, table.cfa_offset) &&
         holds(table.fp_offset, inferred.fp_offset, table.cfa_offset);
}

// The first of the instructions just before `address` that changed a register which `rule` relies on,
// while the tables went on saying the same.
std::optional<u64> first_unnoticed_change(CodeView& code, u64 function_start, u64 address, const Rule& rule) {
  std::optional<u64> first;
  for (u64 at = address; at > function_start && address - at < kLongestPrologue;) {
    at -= kInstructionSize;
    const Instruction instruction(code.bytes_at(at));
    if (instruction.ends_path() || instruction.is_call()) break;
    if (!instruction.writes(rule.kind == Rule::from_sp ? sp : fp) &&
        !(rule.fp_offset == 0 && instruction.writes(fp)))
      continue;
    if (const std::optional<Rule> then = code.table_rule(at); !then || !same_frame(*then, rule)) break;
    first = at;
  }
  return first;
}

}  // namespace

std::optional<Rule> infer_rule(CodeView& code, u64 address, bool after_call) {
  return Explorer(code).explore(Path(address, after_call));
}

std::optional<Rule> infer_rule_from_start(CodeView& code, u64 function_start, u64 address) {
  return Explorer(code, address).explore(Path(function_start, kAtEntry));
}

std::optional<Rule> infer_rule_in_stub(CodeView& code, u64 address, bool after_call) {
  Path path(address, after_call);
  Instruction last = run_straight(code, path);
  if (last.is_call()) {
    path.execute(last);
    last = run_straight(code, path);
  }
  const bool is_tail_call = last.kind == Instruction::indirect_jump && (last.base == 16 || last.base == 17);
  return is_tail_call ? path.leave() : std::nullopt;
}

Rule mend_table_rule(CodeView& code, u64 function_start, u64 address, const Rule& rule) {
  Path ahead(address, false);
  const Instruction last = run_straight(code, ahead);
  if (const std::optional<Rule> inferred =
          last.kind == Instruction::ret ? ahead.leave(last.base) : std::nullopt)
    return agrees(rule, *inferred) ? rule : *inferred;

  const std::optional<u64> change = first_unnoticed_change(code, function_start, address, rule);
  if (!change) return rule;
  Path behind(*change, rule);
  while (behind.address != address) behind.execute(Instruction(code.bytes_at(behind.address)));
  if (const std::optional<Rule> inferred = behind.arrive()) return *inferred;
  // The frame pointer has been reloaded, so the jump ahead is a tail call.
  const bool leaves = rule.kind == Rule::from_fp && last.ends_path() && last.kind != Instruction::trap;
  return (leaves ? ahead.leave() : std::nullopt).value_or(Rule{.kind = Rule::no_rule});
}

}  // namespace rootward::aarch64
