#include "hwtrace/intel_pt.h"

#if __has_include(<intel-pt.h>)

#include <intel-pt.h>

#include <array>

#include "base/text.h"

namespace rootward::branches {
namespace {

using calls::Branch;

// So many blocks without one packet are a loop that the trace does not describe.
constexpr u32 kMostSilentBlocks = 1 << 14;

pt_config pt_config_of(const PtSettings& settings) {
  pt_config config;
  pt_config_init(&config);
  config.mtc_freq = settings.mtc_period;
  config.cpuid_0x15_ebx = settings.tsc_ticks;
  config.cpuid_0x15_eax = settings.crystal_ticks;
  config.nom_freq = settings.nominal_ratio;
  const auto fields = split(settings.cpu_id, ',');
  if (fields.size() == 4 && fields[0] == "GenuineIntel") {
    const auto field = [&](std::size_t index) { return parse_unsigned(fields[index]).value_or(0); };
    config.cpu = {pcv_intel, static_cast<u16>(field(1)), static_cast<u8>(field(2)),
                  static_cast<u8>(field(3))};
    pt_cpu_errata(&config.errata, &config.cpu);
  }
  return config;
}

// The processor's own record of the last calls. A return that agrees with it is traced as one bit.
class ReturnRing {
 public:
  void push(u64 address) { addresses_[++top_ % kSize] = address; }
  u64 pop() { return std::exchange(addresses_[top_-- % kSize], 0); }

 private:
  static constexpr std::size_t kSize = 64;

  std::array<u64, kSize> addresses_{};
  std::size_t top_ = 0;
};

class PtDecoder final : public TraceDecoder {
 public:
  PtDecoder(AuxQueue& queue, Follower& follower, const PtSettings& settings)
      : queue_(queue), follower_(follower), clock_(settings.clock), config_(pt_config_of(settings)) {}

  u64 time() const override { return ended_ ? kEnded : clock_ ? time_ : kTimeless; }

  void run_until(u64 limit) override {
    while (time() <= limit) {
      if (!query_) {
        open_piece();
      } else if (!event_ && (status_ & pts_event_pending) != 0) {
        fetch_event();
      } else if (event_ && !(follower_.is_tracing() && waits_for_code(*event_))) {
        take_event();
      } else if (follower_.is_tracing()) {
        run_block();
      } else {
        skip_packet();
      }
    }
  }

 private:
  struct FreeQuery {
    void operator()(pt_query_decoder* query) const { pt_qry_free_decoder(query); }
  };

  void open_piece() {
    piece_ = queue_.take(true);
    ended_ = !piece_;
    if (ended_ || piece_->bytes.empty()) return;
    if (piece_->follows_gap) lose_track();
    config_.begin = reinterpret_cast<u8*>(piece_->bytes.data());
    config_.end = config_.begin + piece_->bytes.size();
    query_.reset(pt_qry_alloc_decoder(&config_));
    last_sync_.reset();
    if (query_) synchronize();
  }

  // Goes on at the next PSB packet. The events of its header say where the thread is.
  void synchronize() {
    event_.reset();
    for (;;) {
      u64 ignored = 0;
      u64 offset = 0;
      status_ = pt_qry_sync_forward(query_.get(), &ignored);
      if (status_ == -pte_eos || pt_qry_get_sync_offset(query_.get(), &offset) < 0 || offset <= last_sync_)
        return query_.reset();
      last_sync_ = offset;
      if (status_ >= 0) return;
    }
  }

  void lose_track() {
    follower_.gap();
    returns_ = {};
  }

  // Takes in the result of a query. False if there is no answer.
  bool answered(int status) {
    if (status < 0) {
      if (status != -pte_eos) lose_track();
      status == -pte_eos ? query_.reset() : synchronize();
      return false;
    }
    status_ = status;
    silent_blocks_ = 0;
    return true;
  }

  void set_time(u64 tsc) {
    if (!clock_ || tsc == std::exchange(tsc_, tsc)) return;
    // Packets hold the counter's low 56 bits: the true value is the one nearest the reference.
    const u64 full =
        piece_->reference + static_cast<u64>(static_cast<i64>((tsc - piece_->reference) << 8) >> 8);
    time_ = std::clamp(clock_->zero + clock_->scale(full), time_, kTimeless);
  }

  void read_time() {
    u64 tsc = 0;
    if (pt_qry_time(query_.get(), &tsc, nullptr, nullptr) == 0) set_time(tsc);
  }

  void fetch_event() {
    pt_event event;
    if (!answered(pt_qry_event(query_.get(), &event, sizeof event))) return;
    event_ = event;
    // The records of its time must come first: they say whose trace resumes.
    if (!follower_.is_tracing() && event.has_tsc != 0) set_time(event.tsc);
  }

  // The instruction before which an event happens.
  static std::optional<u64> address_of(const pt_event& event) {
    if (event.type == ptev_async_disabled) return event.variant.async_disabled.at;
    if (event.type == ptev_async_branch) return event.variant.async_branch.from;
    if (event.type == ptev_tsx && event.status_update == 0 && event.ip_suppressed == 0)
      return event.variant.tsx.ip;
    return std::nullopt;
  }

  static bool waits_for_code(const pt_event& event) {
    return event.type == ptev_disabled || address_of(event);
  }

  void resume(u64 address) { follower_.resume(time_, ip_ = address); }

  void take_event() {
    const pt_event event = *std::exchange(event_, std::nullopt);
    if (event.has_tsc != 0) set_time(event.tsc);
    const bool has_ip = event.ip_suppressed == 0;
    switch (event.type) {
      case ptev_enabled:
        // After the end of a piece, tracing may have stopped without a word.
        if (follower_.is_tracing()) lose_track();
        return resume(event.variant.enabled.ip);
      case ptev_exec_mode:
        if (has_ip && event.status_update != 0 && !follower_.is_tracing()) resume(event.variant.exec_mode.ip);
        return;
      case ptev_overflow:
        lose_track();
        if (has_ip) resume(event.variant.overflow.ip);
        return;
      case ptev_tsx: return change_transaction(event);
      case ptev_async_disabled:
      case ptev_async_branch: return interrupt(event);
      default: return;
    }
  }

  void change_transaction(const pt_event& event) {
    if (!follower_.is_tracing()) return;
    aborted_ = event.variant.tsx.aborted != 0;
    if (aborted_) return follower_.stack().abort_transaction();
    event.variant.tsx.speculative != 0 ? follower_.stack().begin_transaction()
                                       : follower_.stack().commit_transaction();
  }

  void interrupt(const pt_event& event) {
    const bool goes_on = event.type == ptev_async_branch && event.ip_suppressed == 0;
    const bool leaves = !goes_on || calls::is_kernel_address(event.variant.async_branch.to);
    if (follower_.is_tracing() && leaves) {
      calls::CodePosition from = follower_.code().place(ip_);
      from.is_vague = from.is_vague || aborted_;
      follower_.stop({Branch::enter_kernel, time_, from, {}, ip_});
    }
    if (std::exchange(aborted_, false) && !leaves)
      ip_ = event.variant.async_branch.to;
    else if (goes_on)
      resume(event.variant.async_branch.to);
  }

  // Without the code, only a packet with an address can tell where the thread is.
  void skip_packet() {
    int taken = 0;
    const int status = pt_qry_cond_branch(query_.get(), &taken);
    u64 target = 0;
    if (!answered(status != -pte_bad_query ? status : pt_qry_indirect_branch(query_.get(), &target))) return;
    if (target == 0 || (status_ & pts_ip_suppressed) != 0) return;
    read_time();
    resume(target);
  }

  void run_block() {
    const Block& block = follower_.code().block(ip_);
    if (event_) [[unlikely]] {
      if (const auto at = address_of(*event_); at && *at >= ip_ && *at <= block.last.address) {
        follower_.ran_until(time_, ip_, *at);
        ip_ = *at;
        return take_event();
      }
    }
    follower_.ran(time_, ip_, block);
    if (++silent_blocks_ > kMostSilentBlocks) [[unlikely]] {
      answered(-pte_bad_query);
      return;
    }
    if (event_ && disables_tracing(block)) [[unlikely]]
      return disable(block);
    switch (block.flow) {
      case Flow::none: ip_ = block.next; return;
      case Flow::call:
        if (block.target.address != block.next) returns_.push(block.next);
        return go(Branch::call, block, block.target);
      case Flow::jump: return go(Branch::jump, block, block.target);
      case Flow::conditional: return run_conditional(block);
      case Flow::ret: return run_return(block);
      case Flow::indirect_call: returns_.push(block.next); return run_indirect(Branch::call, block);
      case Flow::indirect_jump: return run_indirect(Branch::jump, block);
      case Flow::system_call: return run_indirect(Branch::enter_kernel, block);
      case Flow::undecodable: follower_.code().note_missing(block.last.address); return lose_track();
    }
  }

  bool disables_tracing(const Block& block) const {
    if (event_->type != ptev_disabled || block.flow == Flow::none || block.flow == Flow::undecodable)
      return false;
    if (block.flow != Flow::call && block.flow != Flow::jump) return true;
    return event_->ip_suppressed == 0 && event_->variant.disabled.ip == block.target.address;
  }

  void disable(const Block& block) {
    if (event_->has_tsc != 0) set_time(event_->tsc);
    event_.reset();
    follower_.stop({block.flow == Flow::ret ? Branch::ret : Branch::call, time_, block.last, {}, block.next});
  }

  void go(Branch::Kind kind, const Block& block, const calls::CodePosition& to) {
    ip_ = to.address;
    if (kind != Branch::jump || to.function != block.last.function)
      follower_.stack().apply({kind, time_, block.last, to, block.next});
  }

  // A query fails for certain while an event waits for an instruction that was never reached.
  bool ask(int status) {
    if (!answered(event_ ? -pte_event_ignored : status)) return false;
    read_time();
    return true;
  }

  void run_conditional(const Block& block) {
    int taken = 0;
    if (!ask(pt_qry_cond_branch(query_.get(), &taken))) return;
    if (taken != 0) return go(Branch::jump, block, block.target);
    ip_ = block.next;
  }

  void run_return(const Block& block) {
    const u64 expected = returns_.pop();
    int taken = 0;
    const int status = pt_qry_cond_branch(query_.get(), &taken);
    if (status < 0) return run_indirect(Branch::ret, block);
    if (!ask(taken != 0 ? status : -pte_bad_retcomp)) return;
    if (expected == 0) return lose_track();
    go(Branch::ret, block, follower_.code().place(expected));
  }

  void run_indirect(Branch::Kind kind, const Block& block) {
    u64 target = 0;
    if (!ask(pt_qry_indirect_branch(query_.get(), &target))) return;
    if ((status_ & pts_ip_suppressed) != 0) return lose_track();
    if (!calls::is_kernel_address(target)) return go(kind, block, follower_.code().place(target));
    follower_.stop({Branch::enter_kernel, time_, block.last, {}, block.next});
    resume(target);
  }

  AuxQueue& queue_;
  Follower& follower_;
  const std::optional<TscClock> clock_;
  pt_config config_;
  std::optional<AuxPiece> piece_;
  std::unique_ptr<pt_query_decoder, FreeQuery> query_;
  std::optional<u64> last_sync_;
  std::optional<pt_event> event_;  // Fetched, and not yet reached.
  ReturnRing returns_;
  int status_ = 0;
  u64 ip_ = 0;
  u64 tsc_ = 0;
  u64 time_ = 0;
  u32 silent_blocks_ = 0;
  bool aborted_ = false;
  bool ended_ = false;
};

}  // namespace

bool can_decode_pt() { return true; }

std::unique_ptr<TraceDecoder> make_pt_decoder(AuxQueue& queue, Follower& follower,
                                              const PtSettings& settings) {
  return std::make_unique<PtDecoder>(queue, follower, settings);
}

}  // namespace rootward::branches

#else

namespace rootward::branches {

bool can_decode_pt() { return false; }

std::unique_ptr<TraceDecoder> make_pt_decoder(AuxQueue&, Follower&, const PtSettings&) { return nullptr; }

}  // namespace rootward::branches

#endif
