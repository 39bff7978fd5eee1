#include "resolve/chain_interner.h"

namespace rootward {
namespace {

constexpr int kRecentBits = 13;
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
  Recent& recent = recent_[address * 0x9e3779b97f4a7c15ULL >> (64 - kRecentBits)];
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

ChainInterner::Interned ChainInterner::intern(Process& process, StackTable& stacks,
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
  for (; level < callers.size(); ++level) {
    addresses_[level] = callers[callers.size() - 1 - level];
    prefixes_[level] = prefix = extend(process, stacks, prefix, caller_frame(process, addresses_[level]));
  }
  prefix = extend(process, stacks, prefix, process.chain_frame(chain[0], false));
  return {prefix.stack, rooted_length != 0, prefix.has_unread_frames};
}

}  // namespace rootward
