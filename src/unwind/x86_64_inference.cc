#include "unwind/x86_64_inference.h"

#include <Zydis/Register.h>

#include <utility>

#include "base/hash_map.h"
#include "unwind/x86_64_instruction.h"

namespace rootward::x86_64 {
namespace {

constexpr int kMostInstructions = 4000;

// A value in terms of the stack and frame pointers at the sampled instruction.
struct Value {
  enum Base : u8 { unknown, sp, fp };

  Base base = unknown;
  i64 offset = 0;
  bool loaded = false;  // It is what memory held at base + offset.

  bool is_address() const { return base != unknown && !loaded; }
  Value plus(i64 delta) const { return is_address() ? Value{base, offset + delta} : Value{}; }
  bool operator==(const Value&) const = default;
};

// The machine along one path through the code.
struct Path {
  u64 address = 0;
  Value sp{Value::sp};
  Value fp{Value::fp};
  Value saved_fp{};  // The first value of rbp that this path pushed, and where.
  Value saved_fp_at{};
  Value sp_at_doubtful_call{};

  Value of(ZydisRegister name) const {
    return name == ZYDIS_REGISTER_RSP ? sp : name == ZYDIS_REGISTER_RBP ? fp : Value{};
  }

  Value load(const Value& from) const {
    if (!from.is_address()) return {};
    return from == saved_fp_at ? saved_fp : Value{from.base, from.offset, true};
  }

  Value address_of(const ZydisDecodedOperand& operand) const {
    return operand.mem.index == ZYDIS_REGISTER_NONE ? of(operand.mem.base).plus(operand.mem.disp.value)
                                                    : Value{};
  }

  void assign(ZydisRegister name, const Value& value) {
    const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole == ZYDIS_REGISTER_RSP) sp = whole == name ? value : Value{};
    if (whole == ZYDIS_REGISTER_RBP) fp = whole == name ? value : Value{};
  }

  void pop_into(ZydisRegister name) {
    const Value popped = load(sp);
    sp = sp.plus(8);
    assign(name, popped);
  }

  // What a mov, lea, add or sub puts into its destination register.
  Value result_of(const Instruction& instruction) const {
    const ZydisDecodedOperand& source = instruction.operands[1];
    const bool is_constant = source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    const Value old = of(instruction.operands[0].reg.value);
    switch (instruction.mnemonic) {
      case ZYDIS_MNEMONIC_ADD: return is_constant ? old.plus(source.imm.value.s) : Value{};
      case ZYDIS_MNEMONIC_SUB: return is_constant ? old.plus(-source.imm.value.s) : Value{};
      case ZYDIS_MNEMONIC_LEA: return address_of(source);
      case ZYDIS_MNEMONIC_MOV:
        if (source.type == ZYDIS_OPERAND_TYPE_MEMORY) return load(address_of(source));
        return source.type == ZYDIS_OPERAND_TYPE_REGISTER ? of(source.reg.value) : Value{};
      default: return {};
    }
  }

  void execute(const Instruction& instruction) {
    const ZydisDecodedOperand& first = instruction.operands[0];
    const bool has_register = instruction.operand_count > 0 && first.type == ZYDIS_OPERAND_TYPE_REGISTER;
    const ZydisRegister first_register = has_register ? first.reg.value : ZYDIS_REGISTER_NONE;
    switch (instruction.mnemonic) {
      case ZYDIS_MNEMONIC_CALL: return;
      case ZYDIS_MNEMONIC_PUSH:
      case ZYDIS_MNEMONIC_PUSHFQ:
        sp = sp.plus(-8);
        if (first_register == ZYDIS_REGISTER_RBP && !saved_fp_at.is_address()) {
          saved_fp = fp;
          saved_fp_at = sp;
        }
        return;
      case ZYDIS_MNEMONIC_POP: return pop_into(first_register);
      case ZYDIS_MNEMONIC_POPFQ: return pop_into(ZYDIS_REGISTER_NONE);
      case ZYDIS_MNEMONIC_LEAVE: sp = fp; return pop_into(ZYDIS_REGISTER_RBP);
      default: break;
    }
    const Value result = has_register && instruction.operand_count > 1 ? result_of(instruction) : Value{};
    for (u8 i = 0; i < instruction.operand_count; ++i) {
      const ZydisDecodedOperand& operand = instruction.operands[i];
      if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
          (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0)
        assign(operand.reg.value, i == 0 ? result : Value{});
    }
  }

  // The rule, given that the return address is now on top of the stack.
  std::optional<Rule> leave() const {
    // Back at the depth of a call that may not return, the path has run on through the next function.
    if (!sp.is_address() || sp.offset < 0 || sp == sp_at_doubtful_call || !std::in_range<i32>(sp.offset + 8))
      return std::nullopt;
    Rule rule{static_cast<i32>(sp.offset + 8), -8, 0, sp.base == Value::sp ? Rule::from_sp : Rule::from_fp,
              Rule::inferred};
    const i64 fp_offset = fp.offset - rule.cfa_offset;
    if (fp.loaded && fp.base == sp.base && fp_offset < 0 && std::in_range<i16>(fp_offset))
      rule.fp_offset = static_cast<i16>(fp_offset);
    else if (fp != Value{Value::fp})
      rule.flags |= Rule::fp_lost;
    return rule;
  }

  // The rule here, given that the path began at the function's start.
  std::optional<Rule> arrive() const {
    const bool has_frame = fp.is_address() && fp.base == Value::sp;
    const Value& base = has_frame ? fp : sp;
    if (!base.is_address() || base.base != Value::sp || !std::in_range<i32>(8 - base.offset))
      return std::nullopt;
    Rule rule{static_cast<i32>(8 - base.offset), -8, 0, has_frame ? Rule::from_fp : Rule::from_sp,
              Rule::inferred};
    if (fp == Value{Value::fp}) return rule;
    if (saved_fp == Value{Value::fp} && saved_fp_at.base == Value::sp &&
        std::in_range<i16>(saved_fp_at.offset - 8))
      rule.fp_offset = static_cast<i16>(saved_fp_at.offset - 8);
    else
      rule.flags |= Rule::fp_lost;
    return rule;
  }
};

class Explorer {
 public:
  // It looks for `goal`, or else for a return.
  explicit Explorer(CodeView& code, std::optional<u64> goal = std::nullopt) : code_(code), goal_(goal) {}

  std::optional<Rule> explore(u64 address, bool after_call) {
    Path start{address};
    if (after_call) note_call(start);
    paths_.push_back(start);
    while (!paths_.empty()) {
      const Path path = paths_.back();
      paths_.pop_back();
      if (std::optional<Rule> rule = follow(path)) {
        if (branches_to_root_) rule->flags |= Rule::root_in_child;
        return rule;
      }
    }
    return std::nullopt;
  }

 private:
  // A call that never returns is followed by padding, or by the next function.
  void note_call(Path& path) {
    Instruction next;
    if (path.address % 16 == 0 || !next.decode(code_.bytes_at(path.address)) ||
        next.mnemonic == ZYDIS_MNEMONIC_NOP || next.mnemonic == ZYDIS_MNEMONIC_ENDBR64 ||
        next.mnemonic == ZYDIS_MNEMONIC_PUSH || next.mnemonic == ZYDIS_MNEMONIC_SUB)
      path.sp_at_doubtful_call = path.sp;
  }

  std::optional<Rule> follow(Path path) {
    Instruction instruction;
    while (path.address != goal_ && ++instructions_ <= kMostInstructions &&
           visited_.insert(path.address).second && !code_.table_rule(path.address) &&
           instruction.decode(code_.bytes_at(path.address))) {
      path.address += instruction.length;
      const ZydisDecodedOperand& operand = instruction.operands[0];
      if (instruction.mnemonic == ZYDIS_MNEMONIC_RET) return leave(path);
      if (instruction.mnemonic == ZYDIS_MNEMONIC_JMP) {
        // Through the GOT, or to a function with tables: a tail call. Through a register it may be a switch.
        if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_RIP)
          return leave(path);
        if (operand.type != ZYDIS_OPERAND_TYPE_IMMEDIATE) break;
        path.address += operand.imm.value.u;
        if (const auto rule = code_.table_rule(path.address);
            rule && rule->kind == Rule::from_sp && rule->cfa_offset == 8)
          return leave(path);
        continue;
      }
      if (instruction.ends_path()) break;
      if (instruction.meta.category == ZYDIS_CATEGORY_COND_BR && operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        branch(path, path.address + operand.imm.value.u);
      path.execute(instruction);
      if (instruction.mnemonic == ZYDIS_MNEMONIC_CALL) note_call(path);
    }
    return path.address == goal_ ? path.arrive() : std::nullopt;
  }

  std::optional<Rule> leave(const Path& path) const { return goal_ ? std::nullopt : path.leave(); }

  void branch(Path path, u64 target) {
    const std::optional<Rule> rule = code_.table_rule(target);
    if (rule && rule->kind == Rule::root) branches_to_root_ = true;
    path.address = target;
    paths_.push_back(path);
  }

  CodeView& code_;
  const std::optional<u64> goal_;
  std::vector<Path> paths_;
  HashMap<u64, bool> visited_;
  int instructions_ = 0;
  bool branches_to_root_ = false;
};

}  // namespace

std::optional<Rule> infer_rule(CodeView& code, u64 address, bool after_call) {
  return Explorer(code).explore(address, after_call);
}

std::optional<Rule> infer_rule_from_start(CodeView& code, u64 function_start, u64 address) {
  return Explorer(code, address).explore(function_start, false);
}

bool is_entering_handler(CodeView& code, u64 address, const FrameRule& row) {
  // Only such a function saves the registers that carry the exception. It ends: mov %rcx, %rsp; pop %rcx; jmp
  // *%rcx
  const bool saves_exception =
      row.of(rax).kind == RegisterRule::at_offset && row.of(rdx).kind == RegisterRule::at_offset;
  const bool uses_rcx = row.cfa_register == rcx || row.of(rip).kind == RegisterRule::in_register;
  if (row.is_signal_frame || !(saves_exception || uses_rcx)) return false;
  if (as_text(code.bytes_at(address - 4)).substr(0, 7).find("\x48\x89\xcc\x59\xff\xe1") <= 1) return true;
  // After the call that overwrites the frame there is only one more, a debugger's hook.
  std::vector<std::pair<u64, int>> paths{{address, 0}};
  Instruction instruction;
  for (int count = 0; count < 200 && !paths.empty(); ++count) {
    auto [at, calls] = paths.back();
    paths.pop_back();
    if (as_text(code.bytes_at(at)).starts_with("\x48\x89\xcc")) return true;
    if (!instruction.decode(code.bytes_at(at)) ||
        (instruction.mnemonic == ZYDIS_MNEMONIC_CALL && ++calls > 1))
      continue;
    at += instruction.length;
    const bool branches =
        instruction.meta.category == ZYDIS_CATEGORY_COND_BR || instruction.mnemonic == ZYDIS_MNEMONIC_JMP;
    if (!instruction.ends_path()) paths.emplace_back(at, calls);
    if (branches && instruction.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
        instruction.operands[0].imm.value.s > 0)
      paths.emplace_back(at + instruction.operands[0].imm.value.u, calls);
  }
  return false;
}

}  // namespace rootward::x86_64
