#include "unwind/unwind_table.h"

#include <elf.h>

#include "os/clock.h"
#include "unwind/cfi_program.h"

namespace rootward {
namespace {

CfiTable load_eh_frame(const ElfFile& elf) {
  const ElfFile::Section segment = elf.segment(PT_GNU_EH_FRAME);
  const CfiSection header{segment.address, segment.bytes};
  ElfFile::Section frames = elf.section(".eh_frame");
  if (const auto address = CfiTable::frames_address(header); frames.bytes.empty() && address)
    frames = {*address, elf.bytes_at(*address)};
  return CfiTable::eh_frame({frames.address, frames.bytes}, header);
}

const Processor* processor_of(Arch arch) {
  return arch == Arch::x86_64 ? &kX86_64Processor : arch == Arch::aarch64 ? &kAarch64Processor : nullptr;
}

// A call that never returns may be the last instruction of its function.
u64 instruction_at(u64 address, bool is_return) { return is_return ? address - 1 : address; }

}  // namespace

class UnwindTable::View final : public CodeView {
 public:
  explicit View(const UnwindTable& table) : table_(table) {}

  Bytes bytes_at(u64 address) override { return table_.elf_.bytes_at(address); }

  std::optional<Rule> table_rule(u64 address) override {
    const std::optional<FrameRule> row = table_.frame_rule(address, false);
    return row ? std::optional(compile_rule(table_.arch_, *row)) : std::nullopt;
  }

  std::optional<u64> symbol_start(u64 address) override {
    const std::optional<ElfSymbol> function = table_.binary_.function_at(address);
    return function ? std::optional(function->address) : std::nullopt;
  }

  Segment plt() override {
    const ElfFile::Section section = table_.elf_.section(".plt");
    return {section.address, section.bytes};
  }

 private:
  const UnwindTable& table_;
};

UnwindTable::UnwindTable(const Binary& binary)
    : binary_(binary),
      elf_(*binary.elf()),
      arch_(elf_.arch()),
      processor_(processor_of(arch_)),
      eh_frame_(load_eh_frame(elf_)),
      startup_length_(processor_ != nullptr ? processor_->startup_code_length(elf_.bytes_at(elf_.entry()))
                                            : 0),
      startup_(elf_, eh_frame_) {}

std::optional<FrameRule> UnwindTable::frame_rule(u64 address, bool is_return) const {
  return row_in(find_fde(instruction_at(address, is_return)), address, is_return);
}

u64 UnwindTable::function_start(u64 address) const {
  const std::optional<Fde> fde = find_fde(address);
  if (fde) return fde->start;
  return is_startup_code(address) ? elf_.entry() : 0;
}

bool UnwindTable::is_never_called(u64 address) const {
  return is_context_start(address) ||
         (processor_ != nullptr && processor_->is_signal_trampoline(elf_.bytes_at(address)));
}

bool UnwindTable::may_be_return_address(u64 address) const {
  constexpr u64 kLongestCall = 8;
  const Bytes code = elf_.bytes_at(address - kLongestCall);
  if (processor_ == nullptr || code.size() < kLongestCall) return true;
  return processor_->ends_with_call(code.first(kLongestCall)) || is_never_called(address);
}

std::optional<Fde> UnwindTable::find_fde(u64 address) const {
  if (std::optional<Fde> fde = eh_frame_.find(address)) return fde;
  std::call_once(debug_frame_->loaded, [this] {
    Bytes frames = elf_.section(".debug_frame").bytes;
    if (frames.empty() && binary_.debug_elf() != nullptr)
      frames = binary_.debug_elf()->section(".debug_frame").bytes;
    debug_frame_->table = CfiTable::debug_frame(frames);
  });
  return debug_frame_->table->find(address);
}

std::optional<FrameRule> UnwindTable::row_in(const std::optional<Fde>& fde, u64 address,
                                             bool is_return) const {
  const u64 instruction = instruction_at(address, is_return);
  View view(*this);
  if (processor_ != nullptr)
    if (auto row = processor_->signal_row(view, address, is_return, fde && address < fde->end)) return row;
  if (!fde) return std::nullopt;
  std::optional<FrameRule> row = cfi_row(*fde, instruction);
  if (row && processor_ != nullptr && processor_->mend_row != nullptr)
    processor_->mend_row(view, fde->start, address, *row);
  return row;
}

Rule UnwindTable::rule(u64 address, bool is_return) const {
  if (processor_ == nullptr) return {.kind = Rule::no_rule};
  const u64 instruction = instruction_at(address, is_return);
  const std::optional<Fde> fde = find_fde(instruction);
  // __start_context has ordinary tables, though nothing called it.
  const u64 start = fde && address < fde->end ? fde->start : function_start(address);
  // It is short, and reading a longer function's code would only cost a page fault.
  constexpr u64 kLongestContextStart = 256;
  const bool is_short = !fde || start != fde->start || fde->end - start <= kLongestContextStart;
  if (is_short && (!is_return || start == address || start == 0) &&
      is_context_start(start != 0 ? start : address))
    return {.kind = Rule::root};
  if (is_in_entry(fde, instruction)) return {.kind = Rule::root};
  View view(*this);
  Rule rule{.kind = Rule::no_rule};
  if (const std::optional<FrameRule> row = row_in(fde, address, is_return))
    rule = processor_->rule_with_tables(view, fde ? fde->start : address, address, is_return, *row);
  else if (!fde)
    rule = processor_->rule_without_tables(view, address, is_return);
  if (rule.kind != Rule::root && follows_entry(fde, instruction)) rule.flags |= Rule::follows_entry;
  return rule;
}

// The entry's tables, if it has any, may be those of an ordinary function, or say only from the second
// instruction on that it has no caller.
bool UnwindTable::is_in_entry(const std::optional<Fde>& fde, u64 instruction) const {
  const u64 entry = elf_.entry();
  if (fde && fde->start == entry && startup_length_ == 0) return startup_.has_function(entry);
  if (!is_startup_code(instruction)) return false;
  if (!is_program(elf_)) return true;
  // Code that ends with a call or an exit runs on into the next function. Tables may leave out a landing pad.
  constexpr u64 kLandingPad = 4;
  return fde ? fde->start <= entry + kLandingPad : startup_.surely_has_instruction(instruction);
}

bool UnwindTable::follows_entry(const std::optional<Fde>& fde, u64 instruction) const {
  if (fde) return startup_.has_function(fde->start);
  if (!startup_.has_function(elf_.entry())) return false;
  // The labels in hand-written code are symbols too, but have no size.
  const std::optional<ElfSymbol> function = binary_.function_at(instruction);
  return function && function->size != 0 ? startup_.has_function(function->address)
                                         : startup_.has_instruction(instruction);
}

bool UnwindTable::is_context_start(u64 address) const {
  return processor_ != nullptr && processor_->is_context_start(elf_.bytes_at(address));
}

Rule RuleCache::rule(const UnwindTable& table, u64 address, bool is_return) {
  if (const Rule* known = rules_.find(code_key(address, is_return))) return *known;
  const Rule compiled = table.rule(address, is_return);
  return rules_[code_key(address, is_return)] =
             has_changed(table.elf()) ? Rule{.kind = Rule::no_binary} : compiled;
}

const FrameRule* RuleCache::frame_rule(const UnwindTable& table, u64 address, bool is_return) {
  const auto [row, is_new] = rows_.insert(code_key(address, is_return));
  if (is_new)
    if (std::optional<FrameRule> found = table.frame_rule(address, is_return))
      *row = std::make_shared<const FrameRule>(std::move(*found));
  return row->get();
}

// Asking takes a system call, and new addresses come in bursts.
bool RuleCache::has_changed(const ElfFile& elf) {
  constexpr u64 kAnswerHolds = 1'000'000;
  if (const u64 now = monotonic_now(); !has_changed_ && now - last_asked_ > kAnswerHolds) {
    has_changed_ = elf.changed();
    last_asked_ = now;
  }
  return has_changed_;
}

}  // namespace rootward
