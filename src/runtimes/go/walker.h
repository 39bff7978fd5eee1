// Go frames are stepped over by the sizes in the binary's table. The work is in
// crossing between a thread's three stacks:
//
//   signal stack --sigreturn--> whatever was interrupted
//   system stack --systemstack, asmcgocall, morestack, the vDSO's callers--> goroutine
//   goroutine ----cgocallback--> system stack, where the C callers are
//
// The table does not say where such a function's frame is. Each place where it
// may be is tried, and accepted only if it holds the return address of a call
// to that very function.
#pragma once

#include "base/hash_map.h"
#include "runtimes/go/pclntab.h"
#include "runtimes/go/plan.h"
#include "runtimes/work_budget.h"

namespace rootward::go {

enum class Role : u8 {
  foreign,  // Not Go code.
  plain,
  outermost,
  injected,   // A signal handler made it look as if the interrupted instruction had called it.
  scheduler,  // The thread has let go of the goroutine that it came from.
  handler,
  signal_return,
  // The rest move the stack pointer.
  switcher,
  one_way,  // Its callee starts a new stack, and never returns.
  grower,
  resumer,
  callback,
};

// What is known about one address.
struct Site {
  u64 entry = 0;  // As linked.
  FrameId frame = 0;
  u32 frame_size = 0;
  Role role = Role::foreign;
  bool is_assembly = false;
  bool is_runtime = false;  // In the package of that name.
  bool switches_coroutines = false;
};

// The part of the walker that all processors share. Alone, it can only name frame-pointer chains.
class Walker : public Runtime {
 public:
  Walker(MappedBinary mapped, const Pclntab& table, Host& host)
      : mapped_(std::move(mapped)), table_(table), host_(host), budget_(host) {}

  bool claims(u64 address) final { return table_.function_at(address - mapped_.bias).has_value(); }
  void begin(const Capture& capture, u64 time, i32 tid) final;
  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) final;
  std::optional<ChainFrame> name_in_chain(u64 address, bool is_return) final;

  struct ParkedWalk {
    StackEnd end = StackEnd::root;
    bool is_all_runtime = true;
  };

  // A whole walk of a goroutine that has no thread, from the registers that it has saved.
  ParkedWalk walk_parked(const go_thread& saved, u64 fp, std::span<const Segment> copied,
                         std::vector<FrameId>& frames);
  bool is_in_coroutine_switch(u64 saved_pc) { return site_at(saved_pc, true).switches_coroutines; }

 protected:
  // Nothing if the cursor has moved to the caller, or else how the walk ends.
  using Outcome = std::optional<StackEnd>;

  virtual Outcome leave(const Site& /*site*/, Cursor& /*cursor*/, const Memory& /*memory*/) {
    return StackEnd::no_rule;
  }

  const ElfFile& elf() const { return *mapped_.binary->elf(); }
  Site site_at(u64 address, bool is_return);
  Role role_at(u64 linked) const;

  // Whether a call of `linked` leads to the function of `site`.
  bool is_entry_of(const Site& site, u64 linked) const;

  // Whether morestack has come from no goroutine, or has given it up.
  bool grows_nothing() const { return is_scheduling_ || (thread_ && thread_->goroutine == 0); }

  // Continues the walk where the goroutine will resume.
  Outcome resume(u64 sp, Cursor& cursor);

  MappedBinary mapped_;
  Pclntab table_;
  std::optional<go_thread> thread_;  // Of the walk in progress.

 private:
  Host& host_;
  WorkBudget budget_;
  HashMap<u64, Site> sites_[2];  // Of instructions, and of return addresses.
  bool may_be_joined_ = false;
  bool is_scheduling_ = false;
  bool is_all_runtime_ = false;
};

std::unique_ptr<Walker> make_x86_64_walker(const MappedBinary& mapped, const Pclntab& table, Host& host);
std::unique_ptr<Walker> make_aarch64_walker(const MappedBinary& mapped, const Pclntab& table, Host& host);

}  // namespace rootward::go
