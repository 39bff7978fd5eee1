#include "runtimes/hotspot/lookahead.h"

#include <bit>

namespace rootward::hotspot {
namespace {

// An unknown value stays unknown.
u64 displaced(u64 value, u64 by) { return value != 0 ? value + by : 0; }

}  // namespace

void Lookahead::start(u32 serial, CodeRange code, const Registers& registers, const Memory& memory,
                      Order order) {
  constexpr std::size_t kMostDecoded = 300'000;
  constexpr u32 kMostInstructions = 20'000;  // The unrolled ciphers and digests have thousands.
  if (decoded_.size() > kMostDecoded) decoded_.clear();
  serial_ = serial;
  code_ = code;
  memory_ = &memory;
  stores_.clear();
  window_.clear();
  State state;
  for (unsigned number = 0; number < state.values.size(); ++number)
    if (registers.has(number)) state.values[number] = registers[number];
  paths_.start(registers.pc, state, kMostInstructions, order);
}

std::optional<Lookahead::Stop> Lookahead::next() {
  constexpr std::size_t kMostStores = 1024;  // Each read goes through them.
  while (stores_.size() <= kMostStores && paths_.next() && target_.work(1)) {
    const u64 pc = paths_.address();
    if (!code_.contains(pc)) return Stop{StopKind::jump, pc};
    const Instruction& instruction = decoded(pc);
    if (instruction.flow == Flow::ret || instruction.flow == Flow::indirect_jump) {
      paths_.advance(instruction);
      if (instruction.kind == Instruction::load) return Stop{StopKind::jump_memory};
      if (instruction.base == processor_.link) return Stop{StopKind::ret};
      return Stop{StopKind::jump_register, (*this)[instruction.base]};
    }
    execute(instruction, pc);
    paths_.advance(instruction);
    if (instruction.is_call() || instruction.kind == Instruction::touch) {
      paths_.end_turn();
      return instruction.is_call() ? Stop{StopKind::call, paths_.address()} : Stop{StopKind::poll, pc};
    }
  }
  return std::nullopt;
}

void Lookahead::execute(const Instruction& instruction, u64 address) {
  const u64 base = (*this)[instruction.base];
  const u64 first = (*this)[instruction.first];
  const u64 second = (*this)[instruction.second];
  const u64 sum = displaced(base, instruction.immediate);
  for (u32 lost = instruction.written | (instruction.is_call() ? processor_.lost_in_call : 0); lost != 0;
       lost &= lost - 1)
    set(std::countr_zero(lost), 0);
  set(instruction.updated, displaced(base, instruction.writeback));
  const bool has_second = instruction.second != Instruction::kNoRegister;
  switch (instruction.kind) {
    case Instruction::add: return set(instruction.first, sum);
    case Instruction::add_register:
      return set(instruction.first, second != 0 ? displaced(base, second * instruction.immediate) : 0);
    case Instruction::mask: return set(instruction.first, base & instruction.immediate);
    case Instruction::constant: return set(instruction.first, instruction.immediate);
    case Instruction::address:
    case Instruction::page: return set(instruction.first, instruction.target(address));
    case Instruction::load:
      if (instruction.first != Instruction::kNoRegister) set(instruction.first, read(sum));
      if (has_second) set(instruction.second, read(displaced(sum, 8)));
      return;
    case Instruction::store:
      // Stores of other data are many, and matter only as pushes, which cover what the stack held before.
      if (instruction.transfers_register() || instruction.writeback < 0) write(sum, first);
      if (has_second) write(displaced(sum, 8), second);
      return;
    // A copy of a return address would pass for the real one.
    case Instruction::push_copy: return write(displaced(base, instruction.writeback), 0);
    default: return;
  }
}

const Instruction& Lookahead::decoded(u64 address) {
  constexpr u64 kLongestInstruction = 15;
  constexpr u64 kWindowSize = 512;
  // The code cache is at most 2 GiB, so half an address is enough.
  Instruction& instruction = decoded_[pair_key(serial_, static_cast<u32>(address))];
  if (instruction.length != 0) return instruction;
  if (address < window_address_ || address + kLongestInstruction > window_address_ + window_.size()) {
    window_address_ = address;
    window_ = target_.up_to(address, kWindowSize);
  }
  instruction = processor_.decode(as_bytes(window_).subspan(address - window_address_));
  // Where a call pushes its return address, a call of the next instruction is a way to push the pc.
  if (instruction.flow == Flow::call && instruction.immediate == instruction.length &&
      processor_.link == Instruction::kNoRegister)
    instruction = {.flow = Flow::none,
                   .kind = Instruction::store,
                   .length = instruction.length,
                   .base = processor_.sp,
                   .updated = processor_.sp,
                   .writeback = -8,
                   .immediate = -8};
  return instruction;
}

void Lookahead::set(unsigned number, u64 value) {
  if (number < Registers::kCount) paths_.state().values[number] = value;
}

u64 Lookahead::read(u64 address) const {
  constexpr u32 kStoresPerWork = 32;
  target_.work(paths_.state().last_store / kStoresPerWork);
  for (u32 index = paths_.state().last_store; index != 0; index = stores_[index - 1].previous)
    if (stores_[index - 1].address == address) return stores_[index - 1].value;
  u64 value = 0;
  memory_->read(address, value);
  return value;
}

void Lookahead::write(u64 address, u64 value) {
  if (address == 0) return;
  stores_.push_back({address, value, paths_.state().last_store});
  paths_.state().last_store = static_cast<u32>(stores_.size());
}

}  // namespace rootward::hotspot
