#include "pipeline/chain_interner.h"

namespace rootward {
namespace {

// The length of the part that ends at a root, or 0. The kernel follows
// whatever the root left in the frame pointer, which may add a word of garbage.
std::size_t length_to_root(Process& process, std::span<const u64> chain) {
  std::size_t length = chain.size();
  while (length > 1 && chain.size() - length < 2 && !process.is_code(chain[length - 1])) --length;
  return process.ends_chain(chain[length - 1], length > 1, length > 1 ? chain[length - 2] : 0) ? length : 0;
}

}  // namespace

ChainInterner::Interned ChainInterner::intern(Process& process, StackTable& stacks,
                                              std::span<const u64> chain) {
  const std::size_t rooted_length = length_to_root(process, chain);
  if (rooted_length != 0) chain = chain.first(rooted_length);
  if (generation_ != process.generation()) addresses_.clear();
  generation_ = process.generation();

  const std::span<const u64> callers = chain.subspan(1);
  const auto differs = std::mismatch(addresses_.begin(), addresses_.end(), callers.rbegin(), callers.rend());
  std::size_t level = differs.first - addresses_.begin();
  StackId stack = level == 0 ? kEmptyStack : nodes_[level - 1];
  if (level < callers.size()) {
    addresses_.resize(callers.size());
    nodes_.resize(callers.size());
  }
  for (; level < callers.size(); ++level) {
    addresses_[level] = callers[callers.size() - 1 - level];
    nodes_[level] = stack = stacks.intern(stack, process.chain_frame(addresses_[level], true));
  }
  return {stacks.intern(stack, process.chain_frame(chain[0], false)), rooted_length != 0};
}

}  // namespace rootward
