#include "capture/kernel_chains.h"

#include <algorithm>

#include "bpf/wire.h"
#include "capture/bpf_features.h"
#include "os/kernel_settings.h"
#include "symbols/running_kernel.h"

namespace rootward {

KernelChains::Role KernelChains::role_of(u64 address) {
  if (!symbols_) symbols_ = cached_running_kallsyms(loaded_modules());
  const auto [role, is_new] = roles_.insert(address);
  const auto symbol = is_new ? symbols_->function_at(address) : std::nullopt;
  if (!symbol) return *role;
  for (const char* prefix : {"bpf_trace_run", "__bpf_trace_", "__traceiter_", "perf_trace_"})
    if (symbol->name.starts_with(prefix)) *role = Role::tracing;
  if (symbol->name == "kretprobe_trampoline") *role = Role::return_trampoline;
  return *role;
}

void KernelChains::mark_lost_callers(CopiedSample& sample) {
  if (bpf_level() == BpfLevel::full) return;
  std::vector<u64>& chain = sample.kernel_chain;
  const auto lost = std::find_if(chain.begin(), chain.end(),
                                 [&](u64 address) { return role_of(address) == Role::return_trampoline; });
  if (lost == chain.end()) return;
  if (sample.raw.chain_end == StackEnd::chain_end) sample.raw.chain_end = StackEnd::max_stack;
  chain.erase(lost, chain.end());
}

void KernelChains::trim(CopiedSample& sample) {
  constexpr std::size_t kMostTracingFrames = 6;
  std::vector<u64>& chain = sample.kernel_chain;
  if (chain.empty()) return;
  if (!limit_) limit_ = std::min<u64>(KernelSettings::read().max_stack, RW_MOST_KERNEL_FRAMES);
  if (chain.size() >= *limit_ && sample.raw.chain_end == StackEnd::chain_end)
    sample.raw.chain_end = StackEnd::max_stack;
  mark_lost_callers(sample);
  if (chain.empty()) return;
  // The BPF program's own frames, which have no lasting names, lie above these.
  std::size_t count = std::min(kMostTracingFrames, chain.size() - 1);
  while (count > 0 && role_of(chain[count - 1]) != Role::tracing) --count;
  chain.erase(chain.begin(), chain.begin() + static_cast<std::ptrdiff_t>(count));
}

}  // namespace rootward
