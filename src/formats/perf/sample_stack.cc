#include "formats/perf/sample_stack.h"

#include <algorithm>
#include <bit>

namespace rootward::perf {
namespace {

constexpr std::size_t kDefaultDepthLimit = 127;

// The values that people give kernel.perf_event_max_stack.
bool is_round(std::size_t depth) {
  return std::has_single_bit(depth) || std::has_single_bit(depth + 1) || depth % 100 == 0;
}

bool is_in_guest(unsigned cpu_mode) {
  return cpu_mode == PERF_RECORD_MISC_GUEST_KERNEL || cpu_mode == PERF_RECORD_MISC_GUEST_USER;
}

bool is_in_user_space(const SampleRecord& sample) {
  if (sample.cpu_mode() == PERF_RECORD_MISC_CPUMODE_UNKNOWN) return sample.ip >> 63 == 0;
  return sample.cpu_mode() == PERF_RECORD_MISC_USER;
}

}  // namespace

u64 link_register_of(Arch arch, u64 register_mask, const SampleRecord& sample) {
  if (arch != Arch::aarch64 || sample.user_registers.abi != PERF_SAMPLE_REGS_ABI_64) return 0;
  return registers_from_perf(arch, register_mask, sample.user_registers.values)[aarch64::lr];
}

SampleStacks::SampleStacks(const FileInfo& info) : arch_(info.arch()), dialect_(info.dialect()) {}

std::optional<u64> SampleStacks::fill(const Attribute& attribute, const SampleRecord& sample,
                                      SampleVerdict verdict, bool has_user_side, RawSample& raw) {
  const CallChain chain = split(sample, raw);
  if (chain.in_guest || is_in_guest(sample.cpu_mode())) {
    ++guest_samples_;
    raw.chain_end = StackEnd::unsupported;
    return std::nullopt;
  }
  raw.kernel_chain = chain.kernel;
  raw.user_chain = chain.user;
  // Other recorders may have unwound the chain themselves.
  if (dialect_ == Dialect::perf && !chain.user.empty())
    raw.link_register = link_register_of(arch_, attribute.sample_regs_user, sample);
  leaf_ = sample.ip;
  if (chain.frames == 0 && attribute.samples(PERF_SAMPLE_IP))
    (is_in_user_space(sample) ? raw.user_chain : raw.kernel_chain) = {&leaf_, 1};

  const bool wants_dump =
      attribute.samples(PERF_SAMPLE_STACK_USER) && attribute.samples(PERF_SAMPLE_REGS_USER);
  const bool wants_user_chain =
      attribute.samples(PERF_SAMPLE_CALLCHAIN) && !attribute.has(Attribute::exclude_callchain_user);
  if (verdict == SampleVerdict::corrupt_chain || chain.corrupt) {
    ++corrupt_chains_;
    raw.chain_end = StackEnd::corrupt;
  } else if (dialect_ == Dialect::rootward) {
    use_own_verdict(sample, raw);
  } else if (wants_dump && sample.user_registers.abi != PERF_SAMPLE_REGS_ABI_NONE &&
             (!sample.user_stack.empty() || chain.user.empty())) {
    use_dump(attribute, sample, raw);
  } else if (wants_dump && !chain.user.empty() && dialect_ != Dialect::perf) {
    raw.chain_end = StackEnd::unverified;  // The recorder has unwound the dump, and kept no verdict.
  } else if (chain.deferred_cookie) {
    raw.chain_end = StackEnd::no_call_graph;
    return chain.deferred_cookie;
  } else if (filled_limit(attribute, chain, sample.chain.size())) {
    raw.chain_end = StackEnd::max_stack;
  } else if (!chain.user.empty()) {
    raw.chain_end = StackEnd::chain_end;
  } else {
    // If the kernel was asked for the user side and gave none, there is none.
    const bool found_none =
        wants_dump ? verdict == SampleVerdict::intact : wants_user_chain && chain.frames > 0;
    const bool is_kernel_only = !is_in_user_space(sample) && (found_none || !has_user_side);
    raw.chain_end = is_kernel_only ? StackEnd::kernel_only : StackEnd::no_call_graph;
  }
  return std::nullopt;
}

CallChain SampleStacks::split(const SampleRecord& sample, RawSample& raw) {
  const auto user_marker = static_cast<u64>(PERF_CONTEXT_USER);
  const auto kernel_marker = static_cast<u64>(PERF_CONTEXT_KERNEL);
  if (dialect_ != Dialect::hiperf && dialect_ != Dialect::rootward)
    return split_chain(sample.chain, sample.cpu_mode());
  // These two put markers among the user frames: hiperf before the frames that it
  // took from another sample, and we around the frames that KSYMBOL records name.
  cleaned_chain_.clear();
  bool among_user_frames = false;
  for (const u64 word : sample.chain) {
    if (among_user_frames && (word == user_marker || word == kernel_marker)) {
      if (dialect_ == Dialect::hiperf && cleaned_chain_.back() != user_marker)
        raw.sample.flags |= Sample::joined;
    } else {
      among_user_frames |= word == user_marker;
      cleaned_chain_.push_back(word);
    }
  }
  return split_chain(cleaned_chain_, sample.cpu_mode());
}

// Unless perf was given --max-stack, the file does not say what the kernel's limit was.
// Then a chain is taken to have met it if none was longer, and it has a likely length.
bool SampleStacks::filled_limit(const Attribute& attribute, const CallChain& chain, std::size_t entries) {
  if (attribute.sample_max_stack != 0) return chain.filled(attribute.sample_max_stack);
  longest_chain_ = std::max(longest_chain_, chain.frames);
  // Before Linux 4.7 the markers counted too.
  if (entries == kDefaultDepthLimit || entries == 2 * kDefaultDepthLimit + 1) return longest_chain_ < entries;
  return chain.frames >= kDefaultDepthLimit && chain.frames == longest_chain_ && is_round(chain.frames);
}

void SampleStacks::use_dump(const Attribute& attribute, const SampleRecord& sample, RawSample& raw) {
  const unsigned stack_pointer = arch_ == Arch::x86_64 ? unsigned{x86_64::rsp} : unsigned{aarch64::sp};
  capture_.arch = arch_;
  capture_.registers = registers_from_perf(arch_, attribute.sample_regs_user, sample.user_registers.values);
  if (sample.user_registers.abi != PERF_SAMPLE_REGS_ABI_64 || !capture_.registers.has(stack_pointer)) {
    ++unsupported_dumps_;
    raw.chain_end = StackEnd::unsupported;
    if (raw.user_chain.empty() && capture_.registers.pc != 0) raw.user_chain = {&capture_.registers.pc, 1};
    return;
  }
  dump_ = {capture_.registers[stack_pointer], sample.user_stack};
  capture_.segments = {&dump_, 1};
  capture_.beyond_copy = StackEnd::dump_end;
  raw.capture = &capture_;
}

// Our own files keep a sample's StackEnd and flags in its raw data, and show perf a marker frame.
void SampleStacks::use_own_verdict(const SampleRecord& sample, RawSample& raw) const {
  const bool has_verdict = sample.raw.size() >= 2;
  raw.chain_end = has_verdict ? stack_end_numbered(sample.raw[0]) : StackEnd::unverified;
  if (has_verdict) raw.sample.flags |= sample.raw[1] & Sample::joined;
  if (sample.chain.empty()) raw.kernel_chain = raw.user_chain = {};
  if (is_truncated(raw.chain_end) && !raw.user_chain.empty())
    raw.user_chain = raw.user_chain.first(raw.user_chain.size() - 1);
}

}  // namespace rootward::perf
