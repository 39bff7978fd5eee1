// Each native frame of _PyEval_EvalFrameDefault runs one or more Python frames, which take its place in the
// stack. From 3.11 the interpreter links a small structure in that native frame into the thread's list of
// frames, so its address says which native frame they belong to. Before, each frame has a loop of its own.
#include "runtimes/cpython/interpreter.h"

#include <algorithm>

#include "runtimes/cpython/frames.h"
#include "runtimes/cpython/parked_tasks.h"
#include "runtimes/cpython/processor.h"
#include "unwind/frame_rule.h"

namespace rootward::cpython {
namespace {

constexpr u64 kPrologueBytes = 256;
constexpr u64 kLargestLoop = 4 << 20;

class PythonRuntime final : public Runtime {
 public:
  PythonRuntime(MappedBinary mapped, Interpreter& interpreter, Host& host)
      : mapped_(std::move(mapped)),
        interpreter_(interpreter),
        processor_(*processor_of(*mapped_.binary->elf())),
        sp_(abi_of(mapped_.binary->elf()->arch()).sp),
        minor_(interpreter.plan.minor),
        host_(host),
        budget_(host),
        names_(interpreter.plan, host),
        python_(interpreter.plan, names_, host),
        parked_(interpreter.plan, interpreter.runtime + mapped_.bias, names_, host) {}

  bool claims(u64 address) override {
    if (in_interpreter(address)) return !interpreter_.loop || role_of(address) != Role::other;
    return has_trampolines_ && host_.is_anonymous_code(address) && trampoline_depth(address);
  }

  void begin(const Capture& capture, u64 /*time*/, i32 /*tid*/) override {
    python_.read(capture);
    budget_.renew(capture);
    is_newest_loop_ = true;
  }

  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) override {
    const u64 pc = cursor.registers.pc;
    switch (role_of(pc)) {
      case Role::loop: return step_loop(cursor, memory, frames);
      case Role::handler: return step_handler(cursor, memory);
      case Role::other: return learn_loop(cursor, memory) ? step_loop(cursor, memory, frames) : Step{};
      case Role::foreign: break;
    }
    const std::optional<u64> depth = cursor.exact ? trampoline_depth(pc) : std::nullopt;
    if (!depth || !leave_trampoline(cursor, memory, *depth)) return {Step::native};
    frames.push_back(host_.native_frame(pc, false));
    return {Step::moved};
  }

  // A chain comes without a payload, even where waits are traced with BPF in the same recording.
  std::optional<ChainFrame> name_in_chain(u64 /*address*/, bool /*is_return*/) override {
    has_chains_ = true;
    return std::nullopt;
  }

  const UnreadRuntime* unread_at(u64 address, CodeOrigin origin) override {
    if (mapped_.has_plan && !has_chains_) return nullptr;
    const bool is_unread = origin == CodeOrigin::unnamed_jit
                               ? has_trampolines_
                               : role_of(address) == (interpreter_.loop ? Role::loop : Role::other);
    return is_unread ? &interpreter_.without_plan : nullptr;
  }

  void list_parked(const std::function<void(const ParkedTask&)>& visit) override { parked_.list(visit); }

 private:
  // A handler runs one instruction in a tail-call build. The loop calls the first, and each jumps to the
  // next.
  enum class Role : u8 { foreign, other, loop, handler };

  bool in_interpreter(u64 address) const {
    return !mapped_.binary->elf()->bytes_at(address - mapped_.bias).empty();
  }

  Role role_of(u64 address) {
    if (const Role* known = roles_.find(address)) return *known;
    return in_interpreter(address) ? roles_[address] = find_role(address) : Role::foreign;
  }

  Role find_role(u64 address) {
    if (const std::optional<ElfSymbol>& loop = interpreter_.loop) {
      if (address - mapped_.bias - loop->address < loop->size) return Role::loop;
      if (!interpreter_.cold_parts) interpreter_.cold_parts = cold_parts_of(*mapped_.binary->elf(), *loop);
      if (!std::exchange(knows_cold_parts_, true))
        for (const u64 target : *interpreter_.cold_parts) add_loop_part(target + mapped_.bias);
    }
    if (loop_parts_.find(host_.function_start(address)) != nullptr) return Role::loop;
    const std::optional<ElfSymbol> function = mapped_.binary->function_at(address - mapped_.bias);
    if (!function || function->size == 0) return Role::other;
    return function->name.starts_with(kLoopSymbol)     ? Role::loop
           : function->name.starts_with("_TAIL_CALL_") ? Role::handler
                                                       : Role::other;
  }

  bool add_loop_part(u64 address) {
    const u64 start = host_.function_start(address);
    if (start != 0) loop_parts_[start] = true;
    return start != 0;
  }

  // Where the loop has no name, it is the function whose frame holds the structure that the next loop linked
  // in.
  bool learn_loop(const Cursor& cursor, const Memory& memory) {
    const std::optional<Frames::Loop> found = python_.peek();
    Cursor caller = cursor;
    if (!found || found->anchor < cursor.registers[sp_] || host_.step_native(caller, memory) ||
        found->anchor >= caller.registers[sp_] || !add_loop_part(cursor.registers.pc))
      return false;
    roles_.clear();
    return true;
  }

  Step step_handler(Cursor& cursor, const Memory& memory) {
    Cursor caller = cursor;
    if (host_.step_native(caller, memory) || role_of(caller.registers.pc) != Role::loop)
      return {Step::native};
    cursor = caller;
    return {Step::moved};
  }

  std::optional<u64> trampoline_depth(u64 address) {
    std::array<u8, 32> code{};
    return processor_.trampoline_depth(Bytes(code).first(host_.memory().read(address, code)));
  }

  bool leave_trampoline(Cursor& cursor, const Memory& memory, u64 depth) {
    const std::optional<Cursor> caller = processor_.pop_trampoline(cursor, memory, depth);
    if (!caller || !in_interpreter(caller->registers.pc)) return false;
    cursor = *caller;
    if (!std::exchange(has_trampolines_, true)) host_.forget_claims();
    return true;
  }

  Step step_loop(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) {
    const Cursor loop = cursor;
    const bool is_newest = std::exchange(is_newest_loop_, false);
    const auto append_native = [&] { frames.push_back(host_.native_frame(loop.registers.pc, !loop.exact)); };
    if (const std::optional<StackEnd> end = host_.step_native(cursor, memory)) {
      append_native();
      return {Step::ended, *end};
    }
    const u64 top = cursor.registers[sp_];
    const u64 caller = cursor.registers.pc;
    const bool has_trampoline = !in_interpreter(caller) && host_.is_anonymous_code(caller) &&
                                leave_trampoline(cursor, memory, processor_.trampoline_frame);

    const Link link = minor_ > 10 ? link_by_anchor(loop, top, is_newest, memory)
                      : is_newest ? link_by_count(loop, cursor, memory)
                                  : Link::next_frames;
    const std::optional<Frames::Loop> found = python_.peek();
    if (found && link == Link::next_frames) {
      python_.take();
      if (found->frames.empty()) append_native();
      frames.insert(frames.end(), found->frames.begin(), found->frames.end());
      return {found->end == StackEnd::root ? Step::moved : Step::ended, found->end};
    }
    if (has_trampoline) {
      frames.push_back(host_.native_frame(caller, true));
      return {Step::moved};
    }
    if (!found && python_.end() == StackEnd::budget) {
      frames.insert(frames.end(), python_.unfinished().begin(), python_.unfinished().end());
      return {Step::ended, StackEnd::budget};
    }
    append_native();
    return !mapped_.has_plan || link == Link::no_frames ? Step{Step::moved}
                                                        : Step{Step::ended, StackEnd::runtime};
  }

  // Which frames a loop runs. The newest may run none yet, or none any more.
  enum class Link : u8 { next_frames, no_frames, unknown };

  Link link_by_anchor(const Cursor& loop, u64 top, bool is_newest, const Memory& memory) {
    const std::optional<Frames::Loop> found = python_.peek();
    if (found && found->anchor >= loop.registers[sp_] && found->anchor < top)
      return is_half_linked(loop, memory) ? Link::unknown : Link::next_frames;
    const bool is_unlinked = is_newest && (found ? found->anchor >= top : python_.end() == StackEnd::root);
    // In 3.11 a subinterpreter's loop looks the same, since the thread's key stays with its first
    // interpreter.
    return is_unlinked && (minor_ > 11 || is_at_edge(loop)) ? Link::no_frames : Link::unknown;
  }

  // For the newest loop before 3.11, which only the number of loops can tell about.
  Link link_by_count(const Cursor& loop, Cursor cursor, const Memory& memory) {
    const std::size_t listed = python_.loop_count();
    if (python_.end() != StackEnd::root) return is_at_edge(loop) ? Link::unknown : Link::next_frames;
    std::size_t loops = 1;
    std::optional<StackEnd> end;
    // A greenlet's stack goes on into stale frames, so past the last listed loop, other code ends the count.
    // If a real loop comes after all, the walk will have no frames for it, and say so.
    while (!end && loops < listed + 2 && budget_.work(1)) {
      const Role role = role_of(cursor.registers.pc);
      if (role == Role::foreign && loops >= listed) break;
      if (role == Role::loop) ++loops;
      end = host_.step_native(cursor, memory);
    }
    if (loops < listed) return end != StackEnd::root && !is_at_edge(loop) ? Link::next_frames : Link::unknown;
    if (loops == listed || (loops == listed + 1 && python_.give_newest_its_own_loop()))
      return Link::next_frames;
    // With no frames listed, the thread may as well be in a subinterpreter.
    const bool is_unlinked =
        loops == listed + 1 && !python_.has_suspended() && (listed != 0 || is_at_edge(loop));
    return is_unlinked ? Link::no_frames : Link::unknown;
  }

  bool in_prologue(const Cursor& loop) const {
    const u64 pc = loop.registers.pc;
    const u64 start =
        interpreter_.loop ? interpreter_.loop->address + mapped_.bias : host_.function_start(pc);
    return loop.exact && pc - start <= kPrologueBytes;
  }

  bool is_at_edge(const Cursor& loop) const {
    return in_prologue(loop) ||
           (loop.exact && processor_.in_epilogue(*mapped_.binary->elf(), loop.registers.pc - mapped_.bias));
  }

  // Up to 3.12, a loop that is starting points the thread at its structure before
  // it fills that in. What an earlier loop left there may look like a list of
  // frames, but it does not start with the frame that this one was given.
  bool is_half_linked(const Cursor& loop, const Memory& memory) const {
    if (minor_ > 12 || !in_prologue(loop)) return false;
    for (unsigned number = 0; number < Registers::kCount; ++number)
      if (loop.registers.has(number) && loop.registers[number] == python_.newest()) return false;
    std::array<u64, 6> spilled{};
    memory.read(loop.registers[sp_], spilled);
    return std::find(spilled.begin(), spilled.end(), python_.newest()) == spilled.end();
  }

  MappedBinary mapped_;
  Interpreter& interpreter_;
  const Processor& processor_;
  unsigned sp_;
  u32 minor_;
  Host& host_;
  WorkBudget budget_;
  CodeNames names_;
  Frames python_;
  TaskReader parked_;
  HashMap<u64, Role> roles_;
  HashMap<u64, bool> loop_parts_;  // Where those without a symbol start.
  bool knows_cold_parts_ = false;
  bool has_trampolines_ = false;
  bool has_chains_ = false;
  bool is_newest_loop_ = true;  // In the walk in progress.
};

}  // namespace

std::vector<u64> cold_parts_of(const ElfFile& elf, const ElfSymbol& loop) {
  if (processor_of(elf) == nullptr) return {};
  const Bytes code = elf.bytes_at(loop.address);
  return processor_of(elf)->jumps_out_of(code.first(std::min<u64>({code.size(), loop.size, kLargestLoop})),
                                         loop.address);
}

std::unique_ptr<Runtime> attach_interpreter(const MappedBinary& mapped, Interpreter& interpreter,
                                            Host& host) {
  return std::make_unique<PythonRuntime>(mapped, interpreter, host);
}

}  // namespace rootward::cpython
