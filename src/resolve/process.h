// One process between execs: its code, its runtimes, and what has been looked up in it.
#pragma once

#include "process/address_space.h"
#include "resolve/jit_frames.h"
#include "runtimes/runtime.h"
#include "unwind/walker.h"

namespace rootward {

class Process final : public CodeMap, public Host {
 public:
  Process(Machine& machine, i32 pid);
  Process(const Process&) = delete;
  ~Process() override;

  void inherit_from(const Process& parent);
  void map(const MappingEvent& event);

  // Drops all that holds a frame id. Its runtimes are found again, as in a process that we attach to.
  void forget_frames();

  // To be called before a sample's frames are looked up.
  void prepare(u64 time, i32 tid);

  // Changes whenever a frame looked up earlier may have become another.
  u64 generation() const { return generation_; }

  // For a chain that the kernel walked.
  FrameId chain_frame(u64 address, bool is_return);
  bool ends_chain(u64 address, bool is_return, u64 callee);

  Resolver::Code code_at(u64 address);

  // Learns from a walk how much to copy of stacks whose end is unknown.
  void tune_open_stack_bound(const Capture& capture, const Walk& walk);

  // CodeMap
  Stepper* stepper_for(u64 address) override { return runtime_for(address); }
  FrameId native_frame(u64 address, bool is_return) override;
  const FrameRule* frame_rule(u64 address, bool is_return) override;
  bool may_be_return_address(u64 address) override;
  void begin_walk(const Capture& capture) override;

  // Host
  i32 pid() const override { return pid_; }
  bool is_live() const override { return machine_.search.live; }
  std::size_t read_live(u64 address, std::span<u8> into) override;
  bool is_code(u64 address) override { return space_.find(address) != nullptr; }
  bool is_anonymous_code(u64 address) override;
  u64 function_start(u64 address) override;
  std::optional<u64> linked_address(const Binary& binary, u64 address) override;
  std::optional<StackEnd> step_native(Cursor& cursor, const Memory& memory) override;
  FrameId add_frame(FrameDescription description) override {
    return machine_.add_frame(std::move(description));
  }
  bool set_plan(PlanKind kind, const CapturePlan& plan) override;
  void forget_claims() override;
  void note(std::string text) override { machine_.profile.note(std::move(text)); }

 private:
  struct Mapping {
    MappingEvent event;
    std::shared_ptr<Image> image{};  // Null for anonymous memory.
    std::optional<u64> bias{};       // An address in the process minus the same address as linked.
  };

  // An address, in terms of what is mapped there.
  struct Place {
    Mapping* mapping = nullptr;
    UnwindTable* table = nullptr;  // Null without an ELF file.
    u64 linked = 0;                // Without an ELF file, the offset in the file.
  };

  Site resolve(u64 address, bool is_return) override;
  Place locate(u64 address, bool is_return = false);
  Place place_in(Mapping& mapping, u64 address);
  bool is_jit_code(const Place& place) const;
  Runtime* runtime_for(u64 address);
  Runtime* claimant_of(u64 address);  // The same, asked anew.
  void detect_runtimes();
  std::string_view function_name(u64 address);
  bool publish_settings();

  Machine& machine_;
  const i32 pid_;
  AddressSpace<std::shared_ptr<Mapping>> space_;
  std::vector<std::shared_ptr<Mapping>> unexamined_;  // Not yet searched for runtimes.
  std::vector<std::shared_ptr<Mapping>> runtime_mappings_;
  std::vector<std::unique_ptr<Runtime>> runtimes_;
  JitFrames jit_;
  HashMap<u64, Runtime*> claims_;
  HashMap<u64, FrameId> chain_frames_;
  HashMap<u64, bool> chain_ends_;
  u64 generation_;

  ProcessSettings settings_;
  bool settings_published_ = false;
  u64 largest_open_stack_ = 0;

  u64 time_ = 0;  // Of the sample in hand, like tid_ and capture_.
  i32 tid_ = 0;
  const Capture* capture_ = nullptr;
};

}  // namespace rootward
