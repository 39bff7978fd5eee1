#include "hwtrace/lbr.h"

#include "calls/branch.h"

namespace rootward::branches {
namespace {

// In a recursion every entry matches, and a stack can seem to grow for ever.
constexpr std::size_t kDeepestStitch = 8192;

}  // namespace

// The ring overwrites its oldest calls. If the oldest that is left sits in the slot where the
// thread's last sample had the same call, the calls beneath it are taken to be the same too.
bool LbrStacks::stitch(const perf::SampleRecord& record, Calls& calls) {
  if (depth_ == 0 || record.branch_hw_index >= depth_ || calls.in_ring > depth_) {
    lacked_index_ = true;
    return false;
  }
  Calls& previous = previous_[record.tid];
  calls.newest_index = record.branch_hw_index;
  if (calls.in_ring > 0) {
    const u64 oldest_index = (calls.newest_index + depth_ - (calls.in_ring - 1)) % depth_;
    const std::size_t same = (previous.newest_index + depth_ - oldest_index) % depth_;
    const perf::Branch oldest = calls.newest_first.back();
    const std::vector<perf::Branch>& older = previous.newest_first;
    if (same < previous.in_ring && older[same].from == oldest.from && older[same].to == oldest.to &&
        older.size() < kDeepestStitch)
      calls.newest_first.insert(calls.newest_first.end(),
                                older.begin() + static_cast<std::ptrdiff_t>(same) + 1, older.end());
  }
  previous = calls;
  return calls.newest_first.size() > calls.in_ring;
}

void LbrStacks::fill(const perf::SampleRecord& record, RawSample& raw) {
  std::vector<perf::Branch>& calls = current_.newest_first;
  calls.clear();
  for (const perf::Branch& call : record.branches)
    if (call.from != 0 && !calls::is_kernel_address(call.from)) calls.push_back(call);
  current_.in_ring = calls.size();
  const bool is_stitched = stitches_ && stitch(record, current_);
  if (calls.empty()) return;

  // A sample in the kernel may not say where user space stood, only which function it had called.
  const bool in_user = record.cpu_mode() == PERF_RECORD_MISC_USER;
  chain_.assign(1, in_user ? record.ip : !raw.user_chain.empty() ? raw.user_chain.front() : calls.front().to);
  // A return address is looked up one byte earlier, which then is the call.
  for (const perf::Branch& call : calls) chain_.push_back(call.from + 1);
  raw.user_chain = chain_;
  raw.capture = nullptr;
  const bool is_full = current_.in_ring == depth_;
  filled_ring_ = filled_ring_ || is_full;
  raw.chain_end = is_full && !is_stitched ? StackEnd::max_stack : StackEnd::chain_end;
  if (is_stitched) raw.sample.flags |= Sample::joined;
}

std::string LbrStacks::note() const {
  if (lacked_index_)
    return "The LBR call stacks cannot be stitched: the recording lacks the ring's depth or its index, "
           "which Linux 5.7 and later give on processors before Alder Lake.";
  if (!filled_ring_ || stitches_) return {};
  return "Some stacks fill the " + std::to_string(depth_) +
         " entries of the LBR. --stitch-lbr takes their older frames from earlier samples.";
}

}  // namespace rootward::branches
