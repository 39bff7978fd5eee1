#include "capture/kernel_chains.h"

#include <algorithm>

#include "bpf/wire.h"
#include "os/kernel_settings.h"
#include "symbols/running_kernel.h"

namespace rootward {

bool KernelChains::is_tracing(u64 address) {
  const auto [verdict, is_new] = verdicts_.insert(address);
  if (const auto symbol = is_new ? symbols_->function_at(address) : std::nullopt)
    for (const char* prefix : {"bpf_trace_run", "__bpf_trace_", "__traceiter_", "perf_trace_"})
      *verdict = *verdict || symbol->name.starts_with(prefix);
  return *verdict;
}

void KernelChains::trim(CopiedSample& sample) {
  constexpr std::size_t kMostTracingFrames = 6;
  std::vector<u64>& chain = sample.kernel_chain;
  if (chain.empty()) return;
  if (!symbols_) {
    symbols_ = cached_running_kallsyms(loaded_modules());
    limit_ = std::min<u64>(KernelSettings::read().max_stack, RW_MOST_KERNEL_FRAMES);
  }
  if (chain.size() >= limit_ && sample.raw.chain_end == StackEnd::chain_end)
    sample.raw.chain_end = StackEnd::max_stack;
  // The BPF program's own frames, which have no lasting names, lie above these.
  std::size_t count = std::min(kMostTracingFrames, chain.size() - 1);
  while (count > 0 && !is_tracing(chain[count - 1])) --count;
  chain.erase(chain.begin(), chain.begin() + static_cast<std::ptrdiff_t>(count));
}

}  // namespace rootward
