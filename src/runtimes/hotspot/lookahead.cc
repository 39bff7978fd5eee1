#include "runtimes/hotspot/lookahead.h"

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
  ++search_;
  serial_ = serial;
  budget_ = kMostInstructions;
  code_ = code;
  order_ = order;
  memory_ = &memory;
  stores_.clear();
  window_.clear();
  path_ = {registers.pc};
  for (unsigned number = 0; number < path_.values.size(); ++number)
    if (registers.has(number)) path_.values[number] = registers[number];
  waiting_.assign(1, path_);
}

std::optional<Lookahead::Stop> Lookahead::next() {
  while (!waiting_.empty()) {
    if (order_ == Order::nearest_first) {
      path_ = waiting_.front();
      waiting_.pop_front();
    } else {
      path_ = waiting_.back();
      waiting_.pop_back();
    }
    if (const std::optional<Stop> stop = follow_path()) return stop;
  }
  return std::nullopt;
}

std::optional<Lookahead::Stop> Lookahead::follow_path() {
  while (budget_ > 0 && target_.work(1)) {
    --budget_;
    const u64 pc = path_.pc;
    if (!code_.contains(pc)) return Stop{Instruction::jump, pc};
    Decoded& entry = decoded(pc);
    if (std::exchange(entry.visited_in, search_) == search_) break;
    const Instruction& instruction = entry.instruction;
    path_.pc += instruction.length;
    switch (instruction.kind) {
      case Instruction::trap: return std::nullopt;
      case Instruction::ret:
      case Instruction::jump_memory: return Stop{instruction.kind};
      case Instruction::jump_register: return Stop{instruction.kind, (*this)[instruction.from]};
      case Instruction::jump: path_.pc = instruction.number; break;
      case Instruction::branch: {
        // Either way, the path that falls through comes first.
        Path taken = path_;
        taken.pc = instruction.number;
        waiting_.push_back(order_ == Order::nearest_first ? path_ : taken);
        waiting_.push_back(order_ == Order::nearest_first ? taken : path_);
        return std::nullopt;
      }
      case Instruction::poll: waiting_.push_back(path_); return Stop{instruction.kind, pc};
      case Instruction::call:
        forget(processor_.lost_in_call);
        waiting_.push_back(path_);
        return Stop{instruction.kind, path_.pc};
      default: execute(instruction);
    }
  }
  return std::nullopt;
}

void Lookahead::execute(const Instruction& instruction) {
  const u64 from = (*this)[instruction.from];
  const bool is_pair = instruction.second != Instruction::kNoRegister;
  u64& sp = path_.values[processor_.sp];
  const auto pop = [&] { return read(std::exchange(sp, displaced(sp, 8))); };
  switch (instruction.kind) {
    case Instruction::add:
      set(instruction.to, instruction.from == Instruction::kNoRegister ? instruction.number
                                                                       : displaced(from, instruction.number));
      break;
    case Instruction::add_register: {
      const u64 second = (*this)[instruction.second];
      set(instruction.to, second != 0 ? displaced(from, second * instruction.number) : 0);
      break;
    }
    case Instruction::align: set(instruction.to, from & instruction.number); break;
    case Instruction::load:
      forget(instruction.overwritten);
      set(instruction.to, read(displaced(from, instruction.number)));
      if (is_pair) set(instruction.second, read(displaced(from, instruction.number + 8)));
      if (instruction.step != 0) set(instruction.from, displaced(from, instruction.step));
      break;
    case Instruction::store: {
      const u64 base = (*this)[instruction.to];
      write(displaced(base, instruction.number), from);
      if (is_pair) write(displaced(base, instruction.number + 8), (*this)[instruction.second]);
      set(instruction.to, displaced(base, instruction.step));
      break;
    }
    case Instruction::push:
      sp = displaced(sp, 0 - u64{8});
      write(sp, from);
      break;
    case Instruction::pop: set(instruction.to, pop()); break;
    case Instruction::leave:
      sp = path_.values[processor_.fp];
      set(processor_.fp, pop());
      break;
    default: forget(instruction.overwritten);
  }
}

void Lookahead::forget(u32 registers) {
  for (; registers != 0; registers &= registers - 1) path_.values[std::countr_zero(registers)] = 0;
}

Lookahead::Decoded& Lookahead::decoded(u64 address) {
  constexpr u64 kLongestInstruction = 15;
  constexpr u64 kWindowSize = 512;
  // The code cache is at most 2 GiB, so half an address is enough.
  Decoded& entry = decoded_[pair_key(serial_, static_cast<u32>(address))];
  if (entry.instruction.length != 0) return entry;
  if (address < window_address_ || address + kLongestInstruction > window_address_ + window_.size()) {
    window_address_ = address;
    window_ = target_.up_to(address, kWindowSize);
  }
  entry.instruction = processor_.decode(std::string_view(window_).substr(address - window_address_), address);
  return entry;
}

void Lookahead::set(u8 number, u64 value) {
  if (number < path_.values.size()) path_.values[number] = value;
}

u64 Lookahead::read(u64 address) const {
  constexpr u32 kStoresPerWork = 32;
  target_.work(path_.last_store / kStoresPerWork);
  for (u32 index = path_.last_store; index != 0; index = stores_[index - 1].previous)
    if (stores_[index - 1].address == address) return stores_[index - 1].value;
  u64 value = 0;
  memory_->read(address, value);
  return value;
}

void Lookahead::write(u64 address, u64 value) {
  constexpr std::size_t kMostStores = 1024;  // Each read goes through them.
  if (address == 0) return;
  if (stores_.size() >= kMostStores) budget_ = 0;
  stores_.push_back({address, value, path_.last_store});
  path_.last_store = static_cast<u32>(stores_.size());
}

}  // namespace rootward::hotspot
