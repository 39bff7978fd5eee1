#include "hwtrace/traced_code.h"

#include "calls/cold_part.h"
#include "isa/x86_64/decoder.h"

namespace rootward::branches {
namespace {

constexpr u32 kLongestBlock = 256;

}  // namespace

Resolver::Code TracedCode::code_at(u64 address) {
  if (calls::is_kernel_address(address)) return {};
  Resolver::Code code = machine_.resolver.code_at(pid_, address);
  if (code.mapping_end != 0 || !machine_.map_early(pid_, address)) return code;
  return machine_.resolver.code_at(pid_, address);
}

Bytes TracedCode::bytes_at(u64 address) {
  const Resolver::Code code = code_at(address);
  const ElfFile* elf = code.binary ? code.binary->elf() : nullptr;
  return elf != nullptr && elf->arch() == Arch::x86_64 ? elf->bytes_at(code.address) : Bytes{};
}

const Block& TracedCode::decode_block(u64 address) {
  Block block{.next = address};
  u64 last = address;
  Instruction instruction;
  for (Bytes code = bytes_at(address); block.instructions < kLongestBlock;
       code = code.subspan(instruction.length)) {
    last = block.next;
    instruction = x86_64::decode(code);
    block.flow = instruction.flow;
    if (block.flow == Flow::undecodable) break;
    block.next += instruction.length;
    ++block.instructions;
    if (block.flow != Flow::none) break;
  }
  block.last = block.instructions == 0 ? calls::CodePosition{.address = last, .is_vague = true} : place(last);
  if (block.flow == Flow::call || block.flow == Flow::jump || block.flow == Flow::conditional)
    block.target = place(instruction.target(last));
  block_numbers_[address] = static_cast<u32>(blocks_.size());
  return blocks_.emplace_back(block);
}

calls::CodePosition TracedCode::find_place(u64 address) {
  const Resolver::Code code = code_at(address);
  const ElfFile* elf = code.binary ? code.binary->elf() : nullptr;
  const auto start =
      elf != nullptr ? machine_.function_start(*code.binary, code.address) : TracedMachine::FunctionStart{};
  const u64 named = start.address != 0 ? address - code.address + start.address : address;
  const bool is_entry = elf != nullptr && code.address == elf->entry();
  return {.address = address,
          .function =
              machine_.resolver.frame_at(calls::is_kernel_address(address) ? kKernelPid : pid_, named, false),
          .is_start = is_entry || (start.address != 0 && !start.is_part && start.address == code.address),
          .is_outermost = is_entry,
          .is_vague = start.address == 0};
}

u32 TracedCode::step(u64& address, u32 count, u64 end) {
  u32 steps = 0;
  for (Bytes code = bytes_at(address); steps < count && address < end; ++steps) {
    const u8 length = x86_64::decode(code).length;
    if (length == 0) break;
    address += length;
    code = code.subspan(length);
  }
  return steps;
}

void TracedCode::note_missing(u64 address) {
  if (!noted_pages_.insert(address >> 12).second) return;
  const Resolver::Code code = code_at(address);
  std::string what = "code that is in no file, such as a JIT's";
  if (calls::is_kernel_address(address)) {
    what = "the kernel, whose time shows as [untraced]";
  } else if (code.binary) {
    const ElfFile* elf = code.binary->elf();
    what = code.binary->identity().path;
    what += elf == nullptr ? ", which is missing or is not the file that ran; supply it with --symfs"
            : elf->arch() != Arch::x86_64 ? ", which is not x86-64 code"
                                          : " at an address that holds no instruction";
  }
  machine_.profile.note("The trace cannot be followed through " + what + ".");
}

void TracedCode::forget() {
  blocks_.clear();
  block_numbers_.clear();
  places_.clear();
}

TracedMachine::FunctionStart TracedMachine::function_start(const Binary& binary, u64 address) {
  Tables& tables = tables_.try_emplace(&binary, binary).first->second;
  if (const auto stub = tables.stubs.stub_at(address)) return {stub->address};
  const auto symbol = binary.function_at(address);
  if (!symbol || symbol->size == 0)
    return {std::max(symbol ? symbol->address : 0, tables.unwind.function_start(address))};
  const std::string_view owner = calls::owner_of_cold_part(symbol->name);
  if (owner.empty()) return {symbol->address};
  return {binary.find_symbol(owner).value_or(*symbol).address, true};
}

}  // namespace rootward::branches
