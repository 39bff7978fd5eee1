// Writes the packets that a processor would for user-space tracing, with compressed returns.
#pragma once

#include <intel-pt.h>

#include <deque>

#include "execution.h"

namespace rootward::trace_encoding {

class PtWriter {
 public:
  explicit PtWriter(bool timed) : timed_(timed) {
    pt_config config;
    pt_config_init(&config);
    config.begin = scratch_;
    config.end = scratch_ + sizeof scratch_;
    encoder_ = pt_alloc_encoder(&config);
  }
  PtWriter(const PtWriter&) = delete;
  ~PtWriter() { pt_free_encoder(encoder_); }

  // The kernel restarts the hardware for each thread that it schedules.
  void schedule(u64 time) { synchronize(time, 0); }

  // `to` is the address of the next step, or 0 if there is none.
  void add(const Executed& step, u64 to, u64 time) {
    if (!enabled_) {
      stamp(time);
      put_address(ppt_tip_pge, step.address);
      enabled_ = true;
    } else if (since_sync_ > 2048) {
      synchronize(time, step.address);
    } else if (time - stamped_at_ > 2000) {
      stamp(time);
    }
    if (step.interrupted) return interrupt(step.address, time);
    if (step.flow == Flow::indirect_call || (step.flow == Flow::call && to != step.next)) {
      returns_.push_back(step.next);
      if (returns_.size() > 64) returns_.pop_front();
    }
    if (step.flow == Flow::conditional) put_bit(to != step.next);
    if (step.flow == Flow::indirect_call || step.flow == Flow::indirect_jump) put_address(ppt_tip, to);
    if (step.flow == Flow::ret) put_return(to);
    if (step.flow == Flow::system_call) disable(time);
  }

  // Before the instruction at `address`.
  void interrupt(u64 address, u64 time) {
    if (!enabled_) return;
    stamp(time);
    put_address(ppt_fup, address);
    disable(0);
  }

  void overflow(u64 resumed_at) {
    put({.type = ppt_ovf});
    last_address_ = 0;
    returns_.clear();
    put_address(ppt_fup, resumed_at);
    enabled_ = true;
  }

  void begin_transaction(u64 address) {
    put({.type = ppt_mode, .payload = {.mode = {pt_mol_tsx, {.tsx = {1, 0}}}}});
    put_address(ppt_fup, address);
  }

  void abort_transaction(u64 address, u64 fallback) {
    put({.type = ppt_mode, .payload = {.mode = {pt_mol_tsx, {.tsx = {0, 1}}}}});
    put_address(ppt_fup, address);
    put_address(ppt_tip, fallback);
    returns_.clear();
  }

  bool is_enabled() const { return enabled_; }
  std::string take() { return std::exchange(bytes_, {}); }

 private:
  void put(const pt_packet& packet) {
    if (bits_ > 0) flush_bits();
    encode(packet);
  }

  void encode(const pt_packet& packet) {
    pt_enc_sync_set(encoder_, 0);
    const int size = pt_enc_next(encoder_, &packet);
    if (size < 0) std::abort();
    since_sync_ += size;
    bytes_.append(reinterpret_cast<const char*>(scratch_), size);
  }

  void flush_bits() {
    encode({.type = ppt_tnt_8, .payload = {.tnt = {std::exchange(bits_, 0), std::exchange(taken_, 0)}}});
  }

  void put_bit(bool taken) {
    taken_ = taken_ << 1 | (taken ? 1 : 0);
    if (++bits_ == 6) flush_bits();
  }

  void put_address(pt_packet_type type, u64 address) {
    const u64 changed = address ^ std::exchange(last_address_, address);
    const bool is_first = changed == address;
    const auto form = is_first || changed >> 32 != 0 ? pt_ipc_sext_48
                      : changed >> 16 != 0           ? pt_ipc_update_32
                                                     : pt_ipc_update_16;
    put({.type = type, .payload = {.ip = {form, address}}});
  }

  void put_return(u64 to) {
    const bool is_expected = !returns_.empty() && returns_.back() == to;
    if (!returns_.empty()) returns_.pop_back();
    is_expected ? put_bit(true) : put_address(ppt_tip, to);
  }

  void stamp(u64 time) {
    stamped_at_ = time;
    if (timed_) put({.type = ppt_tsc, .payload = {.tsc = {time}}});
  }

  void disable(u64 time) {
    if (time != 0) stamp(time);
    put({.type = ppt_tip_pgd, .payload = {.ip = {pt_ipc_suppressed, 0}}});
    enabled_ = false;
  }

  void synchronize(u64 time, u64 address) {
    put({.type = ppt_psb});
    since_sync_ = 0;
    last_address_ = 0;
    returns_.clear();
    stamp(time);
    put({.type = ppt_mode, .payload = {.mode = {pt_mol_exec, {.exec = pt_set_exec_mode(ptem_64bit)}}}});
    if (address != 0) put_address(ppt_fup, address);
    put({.type = ppt_psbend});
  }

  bool timed_;
  u8 scratch_[32] = {};
  pt_encoder* encoder_;
  std::deque<u64> returns_;
  u64 taken_ = 0;
  u8 bits_ = 0;
  u64 last_address_ = 0;
  u64 stamped_at_ = 0;
  std::size_t since_sync_ = 0;
  std::string bytes_;
  bool enabled_ = false;
};

}  // namespace rootward::trace_encoding
