#include "runtimes/go/walker.h"

#include "unwind/frame_rule.h"

namespace rootward::go {
namespace {

Role role_of(const Function& function) {
  static constexpr std::pair<std::string_view, Role> kRoles[] = {
      {"_rt0_amd64_linux", Role::outermost},
      {"_rt0_amd64", Role::outermost},
      {"_rt0_arm64_linux", Role::outermost},
      {"_rt0_arm64", Role::outermost},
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

}  // namespace

void Walker::begin(const Capture& capture, u64 /*time*/, i32 /*tid*/) {
  budget_.renew(capture);
  thread_.reset();
  if (capture.payload.size() == sizeof(go_thread)) thread_ = load<go_thread>(capture.payload.data());
  may_be_joined_ = capture.beyond_copy == StackEnd::dump_end;
  is_scheduling_ = false;
}

Step Walker::step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) {
  // Signal frames can lead round in a circle, with the whole stack in each turn.
  constexpr u64 kWorkPerFrame = 16;
  for (Step done{Step::native};; done.kind = Step::moved) {
    const Site site = site_at(cursor.registers.pc, !cursor.exact);
    if (site.role == Role::foreign) return done;
    frames.push_back(site.frame);
    is_all_runtime_ &= site.is_runtime;
    if (site.role == Role::outermost) return {Step::ended, StackEnd::root};
    if (!budget_.work(kWorkPerFrame)) return {Step::ended, StackEnd::no_progress};
    if (const Outcome end = leave(site, cursor, memory)) return {Step::ended, *end};
    is_scheduling_ |= site.role == Role::scheduler;
    // The walker must see every switch, to stop a circle, and every frame that it may join at.
    if (site.role != Role::plain || may_be_joined_) return {Step::moved};
  }
}

Walker::ParkedWalk Walker::walk_parked(const go_thread& saved, u64 fp, std::span<const Segment> copied,
                                       std::vector<FrameId>& frames) {
  Capture capture;
  capture.segments = copied;
  begin(capture, 0, 0);
  thread_ = saved;
  is_all_runtime_ = true;
  const Memory memory(copied);
  Cursor cursor;
  Outcome end = resume(saved.goroutine_sp, cursor);
  cursor.registers.set(abi_of(elf().arch()).fp, fp);
  if (elf().arch() == Arch::aarch64 && saved.goroutine_lr != 0)
    cursor.registers.set(aarch64::lr, saved.goroutine_lr);
  while (!end) {
    const bool was_vague = std::exchange(cursor.sp_is_vague, false);
    const Step done = step(cursor, memory, frames);
    if (done.kind == Step::ended) end = done.end;
    if (done.kind != Step::native) continue;
    if (!host_.is_code(cursor.registers.pc)) return {StackEnd::bad_address, false};
    if (!budget_.work(1)) return {StackEnd::no_progress, false};
    cursor.sp_is_vague = was_vague;
    is_all_runtime_ = false;
    frames.push_back(host_.native_frame(cursor.registers.pc, !cursor.exact));
    end = host_.step_native(cursor, memory);
  }
  return {*end, is_all_runtime_};
}

std::optional<Runtime::ChainFrame> Walker::name_in_chain(u64 address, bool is_return) {
  const Site site = site_at(address, is_return);
  if (site.role == Role::foreign) return std::nullopt;
  return ChainFrame{site.frame, site.role == Role::outermost || (site.role == Role::one_way && is_return)};
}

Site Walker::site_at(u64 address, bool is_return) {
  const auto [site, is_new] = sites_[is_return ? 1 : 0].insert(address);
  if (is_new) [[unlikely]] {
    const u64 linked = address - mapped_.bias - (is_return ? 1 : 0);
    if (const std::optional<Function> function = table_.function_at(linked))
      *site = {function->entry,
               host_.native_frame(address, is_return),
               table_.frame_size(*function, linked).value_or(0),
               role_of(*function),
               function->is_assembly,
               function->name.starts_with("runtime."),
               function->name == "runtime.coroswitch"};
  }
  return *site;
}

Role Walker::role_at(u64 linked) const {
  const std::optional<Function> function = table_.function_at(linked);
  return function ? role_of(*function) : Role::foreign;
}

bool Walker::is_entry_of(const Site& site, u64 linked) const {
  // These two are entered through a stub that jumps to them.
  const bool has_stub = site.role == Role::grower || site.role == Role::resumer;
  return linked == site.entry || (has_stub && role_at(linked) == site.role);
}

Walker::Outcome Walker::resume(u64 sp, Cursor& cursor) {
  const u64 pc = thread_->goroutine_pc;
  const Site target = site_at(pc, false);
  if (target.role == Role::foreign) return StackEnd::runtime;
  cursor.registers.forget_all();
  cursor.registers.pc = pc;
  cursor.registers.set(abi_of(elf().arch()).sp, sp);
  cursor.exact = target.entry + mapped_.bias == pc;  // It has not started yet.
  return std::nullopt;
}

}  // namespace rootward::go
