#include "isa/aarch64/decoder.h"
#include "runtimes/hotspot/processor.h"

namespace rootward::hotspot {
namespace {

bool pops_frame_record(const Instruction& instruction) {
  return instruction.kind == Instruction::load && instruction.first == aarch64::fp &&
         instruction.second == aarch64::lr;
}

// A method's frame is gone once its caller's stack pointer is put back, from the expression stack's.
bool restores_senders_sp(std::string_view bytes) {
  constexpr u8 kExpressionStack = 20;
  constexpr int kMostBefore = 3;  // They check the return address.
  for (int count = 0; count <= kMostBefore && bytes.size() >= aarch64::kInstructionSize; ++count) {
    const Instruction next = aarch64::decode(as_bytes(bytes));
    if (next.first == aarch64::sp && next.base == kExpressionStack) return true;
    bytes.remove_prefix(aarch64::kInstructionSize);
  }
  return false;
}

}  // namespace

void scan_aarch64_codelet(const NamedCode& codelet, bool is_entry, std::string_view bytes,
                          std::vector<FramelessCode>& found) {
  i64 sender_sp_store = 0;  // From the stack pointer, with the last_sp before it.
  std::optional<FramelessCode::Kind> open;
  const auto close = [&](u64 address) {
    if (std::exchange(open, std::nullopt)) found.back().code.end = address;
  };
  const auto begin = [&](FramelessCode::Kind kind, u64 address) {
    close(address);
    found.push_back(
        {kind, {address, codelet.code.end}, kind == FramelessCode::intrinsic ? codelet.name : ""});
    open = kind;
  };
  if (is_entry) begin(FramelessCode::intrinsic, codelet.code.begin);

  for (u64 offset = 0; offset < bytes.size(); offset += aarch64::kInstructionSize) {
    const u64 address = codelet.code.begin + offset;
    const u64 next = address + aarch64::kInstructionSize;
    const Instruction instruction = aarch64::decode(as_bytes(bytes.substr(offset)));
    const bool sets_fp = instruction.kind == Instruction::add && instruction.first == aarch64::fp &&
                         instruction.base == aarch64::sp;
    if (!open) {
      if (sets_fp && instruction.immediate == 0) begin(FramelessCode::helper, next);
      if (pops_frame_record(instruction) && restores_senders_sp(bytes.substr(offset + instruction.length)))
        begin(FramelessCode::epilogue, address);
    } else if (*open == FramelessCode::intrinsic && sets_fp && instruction.immediate != 0) {
      found.back().kind = FramelessCode::prologue;
      sender_sp_store = instruction.immediate - 16;
      begin(FramelessCode::linked_prologue, next);
    } else if ((*open == FramelessCode::linked_prologue && instruction.kind == Instruction::store &&
                instruction.transfers_register() && instruction.base == aarch64::sp &&
                instruction.immediate == sender_sp_store) ||
               (*open == FramelessCode::helper && pops_frame_record(instruction)) ||
               (*open == FramelessCode::epilogue &&
                (instruction.flow == Flow::ret || instruction.flow == Flow::indirect_jump))) {
      close(next);
    }
  }
}

}  // namespace rootward::hotspot
