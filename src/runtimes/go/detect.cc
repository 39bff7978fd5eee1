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
#include <fmt/core.h>

#include "runtimes/go/find_pclntab.h"
#include "runtimes/go/plan.h"
#include "runtimes/go/x86_64.h"

namespace rootward::go {
namespace {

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
  one_way,  // What it calls starts a stack afresh, and never returns.
  grower,
  resumer,
  callback,
};

Role role_of(const Function& function) {
  static constexpr std::pair<std::string_view, Role> kRoles[] = {
      {"_rt0_amd64_linux", Role::outermost},
      {"_rt0_amd64", Role::outermost},
      {"runtime.asyncPreempt", Role::injected},
      {"runtime.sigpanic", Role::injected},
      {"runtime.sigpanic0", Role::injected},
      {"runtime.debugCallV2", Role::injected},
      {"runtime.schedule", Role::scheduler},
      {"runtime.sigtramp", Role::handler},
      {"runtime.cgoSigtramp", Role::handler},
      {"runtime.sigreturn", Role::signal_return},
      {"runtime.sigreturn__sigaction", Role::signal_return},
      {"runtime.mcall", Role::one_way},
      {"runtime.clone", Role::one_way},
      {"runtime.morestack", Role::grower},
      {"runtime.morestack_noctxt", Role::grower},
      {"runtime.gogo", Role::resumer},
      {"gogo", Role::resumer},
      {"runtime.cgocallback", Role::callback},
  };
  for (const auto& [name, role] : kRoles)
    // A wrapper between calling conventions has its target's name, and an ordinary frame.
    if (name == function.name && (role < Role::switcher || function.is_assembly)) return role;
  if (function.is_outermost) return Role::outermost;
  return function.writes_sp ? Role::switcher : Role::plain;
}

// What is known about one address.
struct Site {
  u64 entry = 0;  // As linked.
  FrameId frame = 0;
  u32 frame_size = 0;
  Role role = Role::foreign;
};

class GoRuntime final : public Runtime {
 public:
  GoRuntime(MappedBinary mapped, const Pclntab& table, Host& host)
      : mapped_(std::move(mapped)), table_(table), host_(host) {}

  bool claims(u64 address) override { return table_.function_at(address - mapped_.bias).has_value(); }

  void begin(const Capture& capture, u64 /*time*/, i32 /*tid*/) override {
    thread_.reset();
    if (capture.payload.size() >= sizeof(go_thread))
      if (const auto last = load<go_thread>(capture.payload.last(sizeof(go_thread)).data());
          last.mark == GO_THREAD_MARK)
        thread_ = last;
    may_be_joined_ = capture.beyond_copy == StackEnd::dump_end;
    is_scheduling_ = false;
  }

  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) override {
    if (mapped_.binary->elf()->arch() != Arch::x86_64) return {Step::native};
    for (Step done{Step::native};; done.kind = Step::moved) {
      const Site site = site_at(cursor.registers.pc, !cursor.exact);
      if (site.role == Role::foreign) return done;
      frames.push_back(site.frame);
      if (const std::optional<StackEnd> end = leave(site, cursor, memory)) return {Step::ended, *end};
      // The walker must see every switch, to stop a circle, and every frame that it may join at.
      if (site.role != Role::plain || may_be_joined_) return {Step::moved};
    }
  }

  std::optional<ChainFrame> name_in_chain(u64 address, bool is_return) override {
    const Site site = site_at(address, is_return);
    if (site.role == Role::foreign) return std::nullopt;
    return ChainFrame{site.frame, site.role == Role::outermost || (site.role == Role::one_way && is_return)};
  }

 private:
  // Nothing if the cursor has moved to the caller, or else how the walk ends.
  using Outcome = std::optional<StackEnd>;

  Site site_at(u64 address, bool is_return) {
    const auto [site, is_new] = sites_[is_return ? 1 : 0].insert(address);
    if (is_new) [[unlikely]] {
      const u64 linked = address - mapped_.bias - (is_return ? 1 : 0);
      if (const std::optional<Function> function = table_.function_at(linked))
        *site = {function->entry, host_.native_frame(address, is_return),
                 table_.frame_size(*function, linked).value_or(0), role_of(*function)};
    }
    return *site;
  }

  Role role_at(u64 linked) const {
    const std::optional<Function> function = table_.function_at(linked);
    return function ? role_of(*function) : Role::foreign;
  }

  static u64 frame_top(const Site& site, u64 sp) { return sp + site.frame_size + 8; }

  static Outcome pop(const Site& site, u64 top, Cursor& cursor, const Memory& memory) {
    return pop_frame(cursor, memory, top, site.frame_size) ? Outcome() : StackEnd::unreadable;
  }

  Outcome leave(const Site& site, Cursor& cursor, const Memory& memory) {
    if (site.role == Role::outermost) return StackEnd::root;
    if (site.role == Role::signal_return)
      return pop_signal_frame(cursor, memory) ? Outcome() : StackEnd::unreadable;
    if (site.role >= Role::switcher) return cross(site, cursor, memory);

    if (const Outcome end = pop(site, frame_top(site, cursor.registers[x86_64::rsp]), cursor, memory))
      return end;
    is_scheduling_ |= site.role == Role::scheduler;
    // The kernel, not a call, left the trampoline's first address as the handler's return address.
    cursor.exact =
        site.role == Role::injected ||
        (site.role == Role::handler && role_at(cursor.registers.pc - mapped_.bias) == Role::signal_return);
    return std::nullopt;
  }

  bool is_frame_of(const Site& site, u64 top, const Memory& memory) const {
    u64 return_address = 0;
    if (!memory.read(top - 8, return_address)) return false;
    const u64 target = call_target(*mapped_.binary->elf(), return_address - mapped_.bias);
    // These two are entered through a stub that jumps to them.
    const bool has_stub = site.role == Role::grower || site.role == Role::resumer;
    return target == site.entry || (has_stub && role_at(target) == site.role);
  }

  Outcome cross(const Site& site, Cursor& cursor, const Memory& memory) {
    const u64 sp = cursor.registers[x86_64::rsp];
    if (site.role == Role::callback) return leave_callback(site, cursor, memory);
    if (cursor.exact && is_frame_of(site, frame_top(site, sp), memory))  // It has not switched.
      return pop(site, frame_top(site, sp), cursor, memory);
    switch (site.role) {
      case Role::one_way: return StackEnd::root;
      case Role::grower:
        if (is_scheduling_ || (thread_ && thread_->goroutine == 0)) return StackEnd::root;
        return thread_ ? resume(thread_->goroutine_sp, cursor) : StackEnd::runtime;
      case Role::resumer: return thread_ ? resume(sp, cursor) : StackEnd::runtime;
      default: return leave_switcher(site, cursor, memory);
    }
  }

  // Goes on where the goroutine will.
  Outcome resume(u64 sp, Cursor& cursor) {
    const u64 pc = thread_->goroutine_pc;
    const Site target = site_at(pc, false);
    if (target.role == Role::foreign) return StackEnd::runtime;
    cursor.registers.forget_all();
    cursor.registers.pc = pc;
    cursor.registers.set(x86_64::rsp, sp);
    cursor.exact = target.entry + mapped_.bias == pc;  // It has not started yet.
    return std::nullopt;
  }

  Outcome leave_switcher(const Site& site, Cursor& cursor, const Memory& memory) const {
    const Registers& registers = cursor.registers;
    // Before Go 1.21, systemstack and asmcgocall have no frame pointer, and
    // asmcgocall keeps the stack pointer here when it stays on the system stack.
    u64 kept_sp = 0;
    if (site.frame_size == 0) memory.read(registers[x86_64::rsp] + 40, kept_sp);
    const bool has_frame_pointer = site.frame_size != 0 && registers.has(x86_64::rbp);
    for (const u64 top : {has_frame_pointer ? registers[x86_64::rbp] + 16 : frame_top(site, kept_sp),
                          frame_top(site, thread_ ? thread_->goroutine_sp : 0)})
      if (is_frame_of(site, top, memory)) return pop(site, top, cursor, memory);
    return StackEnd::runtime;
  }

  // cgocallback has a frame on each stack. The one on the system stack starts
  // with the place of the next older one, and the one on the goroutine lies
  // right below the asmcgocall that called C.
  Outcome leave_callback(const Site& site, Cursor& cursor, const Memory& memory) {
    u64 sp = cursor.registers[x86_64::rsp];
    if (!is_frame_of(site, frame_top(site, sp), memory)) {
      if (!thread_ || !is_frame_of(site, frame_top(site, thread_->system_sp), memory))
        return StackEnd::runtime;
      thread_->goroutine_sp = frame_top(site, sp);
      sp = thread_->system_sp;
      cursor.exact = false;
    }
    if (thread_ && thread_->system_sp == sp) memory.read(sp, thread_->system_sp);
    return pop(site, frame_top(site, sp), cursor, memory);
  }

  MappedBinary mapped_;
  Pclntab table_;
  Host& host_;
  FlatMap<Site> sites_[2];  // Of instructions, and of return addresses.

  // The walk in progress.
  std::optional<go_thread> thread_;
  bool may_be_joined_ = false;
  bool is_scheduling_ = false;
};

}  // namespace
}  // namespace rootward::go

namespace rootward {

std::unique_ptr<Runtime> detect_go(const MappedBinary& mapped, Host& host) {
  const ElfFile& elf = *mapped.binary->elf();
  if (!go::is_go_binary(elf)) return nullptr;
  const std::string_view name = base_name(mapped.binary->identity().path);
  const std::optional<go::Pclntab> table = go::find_pclntab(elf);
  if (!table) {
    host.note(
        fmt::format("{} is a Go program with tables of an unknown format, so it is walked as native code. "
                    "Rootward reads those of Go 1.18 to 1.{}.",
                    name, go::kNewestKnownMinor));
    return nullptr;
  }
  if (const u32 minor = go::minor_version(elf); minor > go::kNewestKnownMinor)
    host.note(fmt::format(
        "{} was built by Go 1.{}, so its inlined calls are not shown. Rootward knows up to Go 1.{}.", name,
        minor, go::kNewestKnownMinor));
  if (host.is_live() && elf.arch() == Arch::x86_64)
    if (const std::optional<CapturePlan> plan = go::plan_for_x86_64(mapped, *table))
      host.set_plan(PlanKind::go, *plan);
  return std::make_unique<go::GoRuntime>(mapped, *table, host);
}

}  // namespace rootward
