// One process between execs, as the walker and the runtimes see it.
#pragma once

#include "resolve/copied_code.h"
#include "resolve/jit_frames.h"
#include "resolve/process_runtimes.h"

namespace rootward {

class Process final : public CodeMap, public Host {
 public:
  Process(SharedState& shared, i32 pid);
  Process(const Process&) = delete;

  void inherit_from(const Process& parent);
  void map(const MappingEvent& event);

  // Drops all that holds a frame id. Its runtimes start afresh, as in a process that we attach to.
  void forget_frames();

  // Looks for runtimes in the files that are new. prepare() does so too, so only one thread at a time may
  // call that until this has been.
  void attach_runtimes();

  // To be called before a sample's frames are looked up.
  void prepare(u64 time, i32 tid);

  // Changes whenever a frame looked up earlier may have become another.
  u64 generation() const { return generation_; }

  // For a chain that the kernel walked.
  void begin_chain();
  FrameId chain_frame(u64 address, bool is_return);
  bool ends_chain(u64 address, bool is_return, u64 callee);

  const HeldFrames& frames() const { return frames_; }
  const MappedCode& code() const { return code_; }
  SiteCache& sites() { return sites_; }
  CaptureSettings& settings() { return settings_; }
  ProcessRuntimes& runtimes() { return runtimes_; }
  UnreadFrames& unread() { return unread_; }

  // CodeMap
  Site resolve(u64 address, bool is_return) override;
  Stepper* stepper_for(u64 address) override { return runtimes_.claimant(address); }
  FrameId native_frame(u64 address, bool is_return) override;
  const FrameRule* frame_rule(u64 address, bool is_return) override;
  bool may_be_return_address(u64 address) override;
  std::size_t read_generated_code(u64 address, std::span<u8> into) override {
    return memory_->read(address, into);
  }
  void begin_walk(const Capture& capture) override;

  // Host
  i32 pid() const override { return pid_; }
  TargetMemory& memory() override { return *memory_; }
  bool is_code(u64 address) override { return code_.space().find(address) != nullptr; }
  bool is_anonymous_code(u64 address) override { return code_.locate(address).is_jit_code(); }
  u64 function_start(u64 address) override;
  std::optional<u64> linked_address(const Binary& binary, u64 address) override;
  bool has_jit_names() const override { return jit_.has_names(); }
  std::optional<StackEnd> step_native(Cursor& cursor, const Memory& memory) override;
  FrameId add_frame(FrameDescription description) override { return frames_.add(std::move(description)); }
  bool set_plan(const rw_plan& plan) override { return settings_.set_plan(plan); }
  void forget_claims() override;
  void note(std::string text) override { shared_.notes.add(std::move(text)); }

 private:
  void examine_copies(u64 address, bool is_return);
  void take_in_copies();
  FrameId file_frame(const CodeLocation& location, u64 address, bool is_return);
  std::string_view function_name(u64 address);

  SharedState& shared_;
  const i32 pid_;
  const std::unique_ptr<TargetMemory> memory_;
  HeldFrames frames_;
  MappedCode code_;
  CopiedCode copies_;
  CaptureSettings settings_;
  ProcessRuntimes runtimes_;
  UnreadFrames unread_;
  JitFrames jit_;

  SiteCache sites_;
  HashMap<u64, FrameId> chain_frames_;
  HashMap<std::array<u64, 2>, bool> chain_ends_;  // By code_key() and callee.
  u64 generation_;

  u64 time_ = 0;  // Of the sample in hand, like tid_ and capture_.
  i32 tid_ = 0;
  const Capture* capture_ = nullptr;
};

}  // namespace rootward
