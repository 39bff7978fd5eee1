#include "runtimes/hotspot/processor.h"
#include "unwind/aarch64_instruction.h"

namespace rootward::hotspot {
namespace {

bool pops_frame_record(const Instruction& instruction) {
  return instruction.kind == Instruction::load && instruction.to == aarch64::fp &&
         instruction.second == aarch64::lr;
}

// A method's frame is gone once its caller's stack pointer is put back, from the expression stack's.
bool restores_senders_sp(std::string_view bytes) {
  constexpr u8 kExpressionStack = 20;
  constexpr int kMostBefore = 3;  // They check the return address.
  for (int count = 0; count <= kMostBefore && bytes.size() >= aarch64::kInstructionSize; ++count) {
    const Instruction next = decode_aarch64(bytes, 0);
    if (next.to == aarch64::sp && next.from == kExpressionStack) return true;
    bytes.remove_prefix(aarch64::kInstructionSize);
  }
  return false;
}

}  // namespace

void scan_aarch64_codelet(const NamedCode& codelet, bool is_entry, std::string_view bytes,
                          std::vector<FramelessCode>& found) {
  constexpr u64 kHeaderSize = 16;
  constexpr u64 kSenderSpStore = 64;  // From the stack pointer, with the last_sp before it.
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

  for (u64 offset = kHeaderSize; offset < bytes.size(); offset += aarch64::kInstructionSize) {
    const u64 address = codelet.code.begin + offset;
    const u64 next = address + aarch64::kInstructionSize;
    const Instruction instruction = decode_aarch64(bytes.substr(offset), address);
    const bool sets_fp = instruction.kind == Instruction::add && instruction.to == aarch64::fp &&
                         instruction.from == aarch64::sp;
    if (!open) {
      if (sets_fp && instruction.number == 0) begin(FramelessCode::helper, next);
      if (pops_frame_record(instruction) && restores_senders_sp(bytes.substr(offset + instruction.length)))
        begin(FramelessCode::epilogue, address);
    } else if (*open == FramelessCode::intrinsic && sets_fp && instruction.number != 0) {
      found.back().kind = FramelessCode::prologue;
      begin(FramelessCode::linked_prologue, next);
    } else if ((*open == FramelessCode::linked_prologue && instruction.kind == Instruction::store &&
                instruction.to == aarch64::sp && instruction.number == kSenderSpStore) ||
               (*open == FramelessCode::helper && pops_frame_record(instruction)) ||
               (*open == FramelessCode::epilogue &&
                (instruction.kind == Instruction::ret || instruction.kind == Instruction::jump_register))) {
      close(next);
    }
  }
}

}  // namespace rootward::hotspot
