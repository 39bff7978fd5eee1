// Decides what a sample's chain, registers and dump say about its stack.
#pragma once

#include "formats/perf/call_chain.h"
#include "formats/perf/file_info.h"

namespace rootward::perf {

// 0 unless the sample is of aarch64, and has that register.
u64 link_register_of(Arch arch, u64 register_mask, const SampleRecord& sample);

class SampleStacks {
 public:
  explicit SampleStacks(const FileInfo& info);

  // Sets the chains, capture and chain_end of `raw`, which stay valid until the next call.
  // `has_user_side` is false for a thread that is known to run only in the kernel.
  // Gives the cookie of the record that will bring the user side, if that is deferred.
  std::optional<u64> fill(const Attribute& attribute, const SampleRecord& sample, SampleVerdict verdict,
                          bool has_user_side, RawSample& raw);

  u64 corrupt_chains() const { return corrupt_chains_; }
  u64 unsupported_dumps() const { return unsupported_dumps_; }
  u64 guest_samples() const { return guest_samples_; }

 private:
  CallChain split(const SampleRecord& sample, RawSample& raw);
  bool filled_limit(const Attribute& attribute, const CallChain& chain, std::size_t entries);
  void use_dump(const Attribute& attribute, const SampleRecord& sample, RawSample& raw);
  void use_own_verdict(const SampleRecord& sample, RawSample& raw) const;

  Arch arch_;
  Dialect dialect_;
  std::size_t longest_chain_ = 0;
  u64 corrupt_chains_ = 0;
  u64 unsupported_dumps_ = 0;
  u64 guest_samples_ = 0;

  u64 leaf_ = 0;
  std::vector<u64> cleaned_chain_;
  Segment dump_;
  Capture capture_;
};

}  // namespace rootward::perf
