#include "hwtrace/intel_bts.h"

#include "formats/perf/trace_info.h"

namespace rootward::branches {
namespace {

using calls::Branch;
using perf::kBtsRecordSize;

// Records have no times. The AUX records say when, and on a CPU by whom, each run of them was written.
class BtsDecoder final : public TraceDecoder {
 public:
  BtsDecoder(AuxQueue& queue, Follower& follower)
      : queue_(queue), follower_(follower), piece_(queue.take(false)) {}

  u64 time() const override {
    if (!piece_) return kEnded;
    return queue_.progress.empty() ? kTimeless : std::min(queue_.progress.front().time, kTimeless);
  }

  void run_until(u64 limit) override {
    while (time() <= limit) {
      if (queue_.progress.empty()) return decode_to(~u64{0});
      const AuxProgress progress = queue_.progress.front();
      queue_.progress.pop_front();
      if (queue_.cpu != kNoCpu) follower_.expect(progress.pid, progress.tid);
      decode_to(progress.end);
      // The thread may go on at once on another CPU.
      if (queue_.cpu != kNoCpu) interrupt();
    }
  }

 private:
  void decode_to(u64 end) {
    while (piece_) {
      const std::string& bytes = piece_->bytes;
      for (; bytes.size() - position_ >= kBtsRecordSize; position_ += kBtsRecordSize) {
        if (piece_->offset + position_ >= end) return;
        follow(load<u64>(&bytes[position_]), load<u64>(&bytes[position_ + 8]));
      }
      position_ = 0;
      piece_ = queue_.take(false);
      if (piece_ && piece_->follows_gap) follower_.gap();
    }
  }

  static bool is_user(u64 address) { return address != 0 && !calls::is_kernel_address(address); }

  // With only user space traced, the way into the kernel leaves no record.
  void interrupt() {
    if (follower_.is_tracing())
      follower_.stop(
          {.kind = Branch::enter_kernel, .from = follower_.code().place(here_), .return_address = here_});
  }

  void follow(u64 from, u64 to) {
    if (!is_user(from)) {
      if (!is_user(to)) return;
      if (follower_.is_tracing() && follower_.takes_samples()) run_to(to);
      interrupt();
      follower_.resume(0, here_ = to);
      return;
    }
    if (!follower_.is_tracing() && !follower_.resume(0, here_ = from)) return;
    if (follower_.takes_samples()) run_to(from);
    const Block block = follower_.code().block(from);
    if (block.instructions == 0) {
      follower_.resume(0, from);
      return;
    }
    const Flow flow = block.last.address == from ? block.flow : Flow::none;
    const bool is_interrupt = !is_user(to) && flow != Flow::system_call;
    if (!is_interrupt) follower_.ran_until(0, from, from + 1);
    Branch branch{.from = follower_.code().place(from), .return_address = is_interrupt ? from : block.next};
    if (!is_user(to)) return follower_.stop(branch);
    if (flow == Flow::call || flow == Flow::indirect_call) branch.kind = Branch::call;
    if (flow == Flow::ret) branch.kind = Branch::ret;
    branch.to = follower_.code().place(here_ = to);
    follower_.stack().apply(branch);
  }

  // Counts the instructions from the last target to `end`, or to a branch that must have been taken.
  void run_to(u64 end) {
    for (u64 address = here_; address < end;) {
      const Block block = follower_.code().block(address);
      follower_.ran_until(0, address, std::min(end, block.next));
      if (block.flow != Flow::none && block.flow != Flow::conditional) break;
      address = block.next;
    }
  }

  AuxQueue& queue_;
  Follower& follower_;
  std::optional<AuxPiece> piece_;
  std::size_t position_ = 0;
  u64 here_ = 0;
};

}  // namespace

std::unique_ptr<TraceDecoder> make_bts_decoder(AuxQueue& queue, Follower& follower) {
  return std::make_unique<BtsDecoder>(queue, follower);
}

}  // namespace rootward::branches
