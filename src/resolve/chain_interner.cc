#include "resolve/chain_interner.h"

#include <algorithm>
#include <bit>

namespace rootward {
namespace {

constexpr int kRecentBits = 13;
constexpr int kStepBits = 13;
constexpr u64 kGoldenRatio = 0x9e3779b97f4a7c15;
constexpr u64 kLookupsOfABusyThread = 50'000;

// The length of the part that ends at a root, or 0. The kernel follows
// whatever the root left in the frame pointer, which may add a word of garbage.
std::size_t length_to_root(Process& process, std::span<const u64> chain) {
  std::size_t length = chain.size();
  while (length > 1 && chain.size() - length < 2 && !process.is_code(chain[length - 1])) --length;
  return process.ends_chain(chain[length - 1], length > 1, length > 1 ? chain[length - 2] : 0) ? length : 0;
}

}  // namespace

// Naming JIT code takes several searches. A running JIT may reuse an address at any time.
FrameId ChainInterner::caller_frame(Process& process, u64 address) {
  if (recent_.empty()) {
    if (++lookups_ < kLookupsOfABusyThread || process.memory().kind() == TargetMemory::Kind::running)
      return process.chain_frame(address, true);
    recent_.resize(1 << kRecentBits);
  }
  Recent& recent = recent_[address * kGoldenRatio >> (64 - kRecentBits)];
  if (recent.address != address || recent.generation != static_cast<u32>(generation_))
    recent = {address, static_cast<u32>(generation_), process.chain_frame(address, true)};
  return recent.frame;
}

ChainInterner::Prefix ChainInterner::extend(Process& process, StackTable& stacks, Prefix outer,
                                            FrameId frame) {
  if (!process.unread().is_empty()) [[unlikely]] {
    const auto caller = outer.stack == kEmptyStack ? std::nullopt : std::optional(stacks.frame(outer.stack));
    if (const std::optional<FrameId> mark = process.unread().mark_between(caller, frame))
      outer = {stacks.intern(outer.stack, *mark), true};
  }
  return {stacks.intern(outer.stack, frame), outer.has_unread_frames};
}

ChainInterner::Prefix ChainInterner::extend_by_known_steps(Process& process, StackTable& stacks,
                                                           ChainSteps& known, std::size_t level) {
  known.steps.resize(1 << kStepBits);
  const auto step_at = [&](std::size_t at) { return &known.steps[path_hashes_[at] >> (64 - kStepBits)]; };
  path_hashes_.resize(addresses_.size());
  u64 hash = level == 0 ? generation_ : path_hashes_[level - 1];
  for (std::size_t at = level; at < addresses_.size(); ++at) {
    path_hashes_[at] = hash = (std::rotl(hash, 23) ^ addresses_[at]) * kGoldenRatio;
    __builtin_prefetch(step_at(at));
  }
  Prefix prefix = level == 0 ? Prefix{} : prefixes_[level - 1];
  for (; level < addresses_.size(); ++level) {
    ChainSteps::Step& step = *step_at(level);
    const u64 address = addresses_[level];
    if (step.address != address || step.from != prefix.stack || step.generation != generation_) {
      const Prefix next = extend(process, stacks, {prefix.stack}, caller_frame(process, address));
      step = {address, generation_, prefix.stack, next.stack, next.has_unread_frames};
    }
    prefixes_[level] = prefix = {step.to, prefix.has_unread_frames || step.adds_mark};
  }
  return prefix;
}

ChainInterner::Interned ChainInterner::intern(Process& process, StackTable& stacks, ChainSteps& known,
                                              std::span<const u64> chain) {
  const std::size_t rooted_length = length_to_root(process, chain);
  if (rooted_length != 0) chain = chain.first(rooted_length);
  if (generation_ != process.generation()) addresses_.clear();
  generation_ = process.generation();

  const std::span<const u64> callers = chain.subspan(1);
  const auto differs = std::mismatch(addresses_.begin(), addresses_.end(), callers.rbegin(), callers.rend());
  std::size_t level = differs.first - addresses_.begin();
  Prefix prefix = level == 0 ? Prefix{} : prefixes_[level - 1];
  if (level < callers.size()) {
    addresses_.resize(callers.size());
    prefixes_.resize(callers.size());
  }
  for (std::size_t at = level; at < callers.size(); ++at) addresses_[at] = callers[callers.size() - 1 - at];
  const bool is_busy = !recent_.empty();
  if (is_busy && level < callers.size())
    prefix = extend_by_known_steps(process, stacks, known, level);
  else
    for (; level < callers.size(); ++level)
      prefixes_[level] = prefix = extend(process, stacks, prefix, caller_frame(process, addresses_[level]));
  prefix = extend(process, stacks, prefix, process.chain_frame(chain[0], false));
  return {prefix.stack, rooted_length != 0, prefix.has_unread_frames};
}

}  // namespace rootward
