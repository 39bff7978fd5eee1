// A walk is first tried with compact rules, which follow only the stack and
// frame pointers. If a frame turns out to need another register, as
// hand-written assembly may, the walk starts again and tracks them all.
#include "unwind/walker.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "unwind/generated_code.h"

namespace rootward {
namespace {

// The stack pointer rises from callee to caller, except on a switch of stacks.
constexpr int kMostStackSwitches = 64;

// Each frame's place depends on the last load, so a cache miss would be waited out in full.
[[gnu::always_inline]] inline void fetch_ahead_of(const u8* slot) {
  const auto address = reinterpret_cast<u64>(slot);
#pragma GCC unroll 4
  for (u64 ahead = 512; ahead < 768; ahead += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(address + ahead));
}

// Steps a cursor over native frames.
class NativeStepper {
 public:
  NativeStepper(CodeMap& code, const Capture& capture, const Memory& memory, Cursor& cursor, bool track_all)
      : code_(code),
        capture_(capture),
        memory_(memory),
        abi_(abi_of(capture.arch)),
        cursor_(cursor),
        track_all_(track_all) {}

  bool lacked_register() const { return lacked_register_; }

  void move_to(u64 pc, u64 sp, std::optional<u64> fp) {
    registers().forget_all();
    registers().pc = pc;
    registers().set(abi_.sp, sp);
    if (fp) registers().set(abi_.fp, *fp);
    cursor_.exact = false;
    cursor_.sp_is_vague = false;
  }

  std::optional<StackEnd> step(const Rule& rule) {
    switch (rule.kind) {
      case Rule::root: return StackEnd::root;
      case Rule::no_rule: return StackEnd::no_rule;
      case Rule::throwing: return StackEnd::exception;
      case Rule::no_binary: return StackEnd::no_binary;
      case Rule::not_code: return StackEnd::bad_address;
      case Rule::general: return cursor_.sp_is_vague ? StackEnd::no_rule : step_by_row();
      case Rule::frame_pointer: return step_by_frame_pointer(rule.flags);
      case Rule::from_sp:
      case Rule::from_fp: break;
    }
    if ((rule.flags & Rule::root_in_child) != 0 && cursor_.exact && registers()[abi_.result] == 0)
      return StackEnd::root;
    if (cursor_.sp_is_vague && rule.kind == Rule::from_sp) return step_by_frame_record(rule);
    return track_all_ && (rule.flags & Rule::inferred) == 0 ? step_by_row() : step_by_rule(rule);
  }

  // For an interrupted instruction in code that no runtime knows. Such code may be replaced at any time, so
  // the rule is not kept.
  std::optional<StackEnd> step_from_generated_code(const Rule& usual) {
    std::array<u8, kFrameEdgeBytes> bytes{};
    const Bytes code = Bytes(bytes).first(code_.read_generated_code(registers().pc, bytes));
    if (const std::optional<Rule> rule = rule_outside_frame(capture_.arch, code)) {
      const std::optional<StackEnd> end = step_by_rule(*rule);
      cursor_.sp_is_vague = capture_.arch == Arch::aarch64;
      return end;
    }
    const auto is_return_address = [this](u64 word) { return code_.may_be_return_address(word); };
    if (code.empty() && capture_.arch == Arch::x86_64 &&
        looks_outside_frame(memory_, registers()[abi_.sp], registers()[abi_.fp], is_return_address))
      return StackEnd::no_rule;
    return step(usual);
  }

 private:
  Registers& registers() { return cursor_.registers; }

  std::optional<StackEnd> step_by_rule(const Rule& rule) {
    const u64 sp = registers()[abi_.sp];
    const unsigned base = rule.kind == Rule::from_sp ? abi_.sp : abi_.fp;
    const bool in_link_register = rule.return_offset == 0;
    if (!registers().has(base) || (in_link_register && !registers().has(abi_.return_address)))
      return lack_register();
    const u64 cfa = registers()[base] + rule.cfa_offset;
    if (cfa < sp || (cfa == sp && !in_link_register)) return StackEnd::no_progress;
    u64 pc = registers()[abi_.return_address];
    if (!in_link_register && !memory_.read(cfa + rule.return_offset, pc)) return capture_.beyond_copy;
    if ((rule.flags & Rule::signed_return) != 0) pc &= code_.unsigned_bits();
    if ((rule.flags & Rule::root_if_zero) != 0 && pc == 0) return StackEnd::root;
    // Assembly may use the link register for something else, and its tables not say so.
    if (((rule.flags & Rule::inferred) != 0 || in_link_register) && !code_.may_be_return_address(pc))
      return StackEnd::no_rule;

    std::optional<u64> fp;
    if (registers().has(abi_.fp) && (rule.flags & Rule::fp_lost) == 0) fp = registers()[abi_.fp];
    if (const u64 slot = cfa + rule.fp_offset; rule.fp_offset != 0) {
      // A slot below the stack pointer has been popped back into the register.
      if (u64 saved = 0; memory_.read(slot, saved))
        fp = saved;
      else if (slot >= sp)
        fp.reset();
    }
    move_to(pc, cfa, fp);
    return std::nullopt;
  }

  std::optional<StackEnd> step_by_frame_pointer(u8 flags) {
    const u64 fp = registers()[abi_.fp];
    if (!registers().has(abi_.fp)) return lack_register();
    // A register that holds no frame pointer rarely points a little way up the stack.
    constexpr u64 kLargestFrame = 1 << 20;
    if (fp % sizeof(u64) != 0 || fp - registers()[abi_.sp] > kLargestFrame) return StackEnd::no_rule;
    const bool is_aarch64 = capture_.arch == Arch::aarch64;
    const std::optional<StackEnd> end =
        step_by_rule({16, -8, -16, Rule::from_fp,
                      static_cast<u8>(flags | Rule::inferred | (is_aarch64 ? Rule::signed_return : 0))});
    cursor_.sp_is_vague = is_aarch64;
    return end;
  }

  std::optional<StackEnd> step_by_frame_record(Rule rule) {
    if ((rule.flags & Rule::has_frame_record) == 0) return StackEnd::no_rule;
    rule.kind = Rule::from_fp;
    rule.cfa_offset = -rule.fp_offset;
    return step_by_rule(rule);
  }

  std::optional<StackEnd> step_by_row() {
    const FrameRule* row = code_.frame_rule(registers().pc, !cursor_.exact);
    if (row == nullptr) return StackEnd::no_rule;
    const u64 sp = registers()[abi_.sp];
    const u64 pc = registers().pc;
    switch (apply_rule(capture_.arch, *row, memory_, registers())) {
      case Unwound::ok: break;
      case Unwound::unknown_register: return lack_register();
      case Unwound::unreadable: return capture_.beyond_copy;
      case Unwound::malformed: return StackEnd::no_rule;
    }
    if (row->return_is_signed) registers().pc &= code_.unsigned_bits();
    cursor_.exact = row->is_signal_frame;
    cursor_.sp_is_vague = false;
    if (registers()[abi_.sp] > sp) return std::nullopt;
    if (registers().pc == pc || ++stack_switches_ > kMostStackSwitches) return StackEnd::no_progress;
    return std::nullopt;
  }

  StackEnd lack_register() {
    lacked_register_ = true;
    return StackEnd::no_rule;
  }

  CodeMap& code_;
  const Capture& capture_;
  const Memory& memory_;
  const Abi abi_;
  Cursor& cursor_;
  const bool track_all_;
  int stack_switches_ = 0;
  bool lacked_register_ = false;
};

class Walker {
 public:
  Walker(CodeMap& code, SiteCache& sites, const Capture& capture, Walk& walk, bool keep_waypoints,
         bool track_all, LastWalk* last = nullptr)
      : code_(code),
        sites_(sites),
        last_(last),
        capture_(capture),
        walk_(walk),
        memory_(capture.segments),
        abi_(abi_of(capture.arch)),
        keep_waypoints_(keep_waypoints),
        track_all_(track_all),
        cursor_{capture.registers},
        native_(code, capture, memory_, cursor_, track_all) {
    // No frame is smaller than a return address, and a runtime's frames are in the payload.
    for (const Segment& segment : capture.segments) steps_left_ += segment.bytes.size() / sizeof(u64);
    steps_left_ += capture.payload.size();
  }

  // False if the walk must start again, tracking all registers.
  bool run() {
    walk_.frames.clear();
    walk_.waypoints.clear();
    code_.begin_walk(capture_);
    std::optional<StackEnd> end;
    while (!end) end = step();
    walk_.end = *end;
    walk_.last_sp = registers()[abi_.sp];
    return track_all_ || !native_.lacked_register();
  }

 private:
  Registers& registers() { return cursor_.registers; }

  // Steps over one frame or more. Nothing if the walk goes on.
  std::optional<StackEnd> step() {
    if (!cursor_.exact && !cursor_.sp_is_vague && !track_all_) run_over_plain_frames();
    if (steps_left_-- == 0) return StackEnd::no_progress;
    const u64 pc = registers().pc;
    const bool is_return = !cursor_.exact;
    Site site = sites_.site(code_, pc, is_return);
    if (site.rule.kind == Rule::not_code && !walk_.frames.empty()) return StackEnd::bad_address;
    if (is_return) add_waypoint(registers()[abi_.sp], pc);
    bool is_unclaimed = false;
    if (site.frame == Site::kAskEachTime) {
      Stepper* stepper = code_.stepper_for(pc);
      is_unclaimed = stepper == nullptr;
      if (stepper != nullptr) {
        const bool was_vague = std::exchange(cursor_.sp_is_vague, false);
        const Step step = stepper->step(cursor_, memory_, walk_.frames);
        if (step.kind == Step::ended)
          return step.end == StackEnd::unreadable ? capture_.beyond_copy : step.end;
        if (step.kind == Step::moved) return std::nullopt;
        cursor_.sp_is_vague = was_vague;
      }
      site.frame = code_.native_frame(pc, is_return);
    }
    walk_.frames.push_back(site.frame);
    if (site.rule.kind == Rule::frame_pointer && !is_return && is_unclaimed)
      return native_.step_from_generated_code(site.rule);
    if ((site.rule.flags & Rule::follows_entry) != 0) return step_from_startup_code(site.rule);
    return native_.step(site.rule);
  }

  // Such code may be called later on as well. Where it was not, the arguments lie in place of a caller.
  std::optional<StackEnd> step_from_startup_code(const Rule& rule) {
    const std::optional<StackEnd> end = native_.step(rule);
    if (end == StackEnd::budget || end == StackEnd::dump_end) return end;
    if (end || sites_.site(code_, registers().pc, true).rule.kind == Rule::not_code) return StackEnd::root;
    return std::nullopt;
  }

  // Leaves anything unusual, failures included, to step().
  void run_over_plain_frames() {
    if (!registers().has(abi_.fp)) return;
    const u64 unsigned_bits = capture_.arch == Arch::aarch64 ? code_.unsigned_bits() : ~u64{0};
    PlainState state{registers().pc, registers()[abi_.sp], registers()[abi_.fp]};
    for (bool was_plain = false;; was_plain = true) {
      const Site* next = run_within_segment(state, unsigned_bits);
      if (next == nullptr || !step_out_of_segment(state, *next, unsigned_bits)) break;
      if (last_ != nullptr) last_->skip_known_frames(state, was_plain, walk_.frames);
    }
    if (state.sp != registers()[abi_.sp]) native_.move_to(state.pc, state.sp, state.fp);
  }

  // The hot loop. Gives the site at which it stopped, if that is plain.
  const Site* run_within_segment(PlainState& state, u64 unsigned_bits) {
    auto [pc, sp, fp] = state;
    const u64 first_sp = sp;
    const Bytes stack = memory_.bytes_at(sp);
    const u64 slots_end = stack.size() < sizeof(u64) ? 0 : stack.size() - sizeof(u64) + 1;
    const std::span<SiteCache::PlainSite> recent = sites_.recent_plain_sites();
    const Site* site = nullptr;
    while (true) {
      SiteCache::PlainSite& plain = recent[pc & (recent.size() - 1)];
      if (plain.address != pc) [[unlikely]] {
        site = sites_.find_plain_site(pc);
        if (site == nullptr) break;
        plain = {pc, *site};
      }
      site = &plain.site;
      const auto& [rule, frame] = plain.site;
      const u64 cfa = (rule.kind == Rule::from_sp ? sp : fp) + rule.cfa_offset;
      const u64 return_slot = cfa + rule.return_offset - first_sp;
      const u64 fp_slot = rule.fp_offset == 0 ? return_slot : cfa + rule.fp_offset - first_sp;
      if (cfa <= sp || return_slot >= slots_end || fp_slot >= slots_end) break;
      fetch_ahead_of(stack.data() + return_slot);
      add_waypoint(sp, pc);
      walk_.frames.push_back(frame);
      const u64 saved_fp = load<u64>(stack.data() + fp_slot);
      fp = rule.fp_offset == 0 ? fp : saved_fp;
      pc = load<u64>(stack.data() + return_slot) & unsigned_bits;
      sp = cfa;
    }
    state = {pc, sp, fp};
    return site;
  }

  bool step_out_of_segment(PlainState& state, const Site& site, u64 unsigned_bits) {
    const Rule& rule = site.rule;
    const u64 cfa = (rule.kind == Rule::from_sp ? state.sp : state.fp) + rule.cfa_offset;
    const auto read = [&](i16 offset, u64& word) {
      return cfa + offset >= state.sp && memory_.read(cfa + offset, word);
    };
    PlainState caller{0, cfa, state.fp};
    if (cfa <= state.sp || (rule.fp_offset != 0 && !read(rule.fp_offset, caller.fp)) ||
        !read(rule.return_offset, caller.pc))
      return false;
    add_waypoint(state.sp, state.pc);
    walk_.frames.push_back(site.frame);
    caller.pc &= unsigned_bits;
    state = caller;
    return true;
  }

  void add_waypoint(u64 sp, u64 pc) {
    if (keep_waypoints_) walk_.waypoints.push_back({sp, pc, static_cast<u32>(walk_.frames.size())});
  }

  CodeMap& code_;
  SiteCache& sites_;
  LastWalk* const last_;
  const Capture& capture_;
  Walk& walk_;
  const Memory memory_;
  const Abi abi_;
  const bool keep_waypoints_;
  const bool track_all_;
  Cursor cursor_;
  NativeStepper native_;
  u64 steps_left_ = 16;
};

}  // namespace

u64 SiteCache::next_version() {
  static std::atomic<u64> last{0};
  return ++last;
}

Site SiteCache::site(CodeMap& code, u64 address, bool is_return) {
  if (const Site* known = sites_.find(code_key(address, is_return))) return *known;
  const Site site = code.resolve(address, is_return);
  // Code may be mapped there later, and a new mapping clears nothing unless it overlaps an old one.
  if (site.rule.kind != Rule::not_code) sites_[code_key(address, is_return)] = site;
  return site;
}

std::span<SiteCache::PlainSite> SiteCache::recent_plain_sites() {
  constexpr std::size_t kFewest = 256;
  constexpr std::size_t kMost = 4096;
  if (const std::size_t wanted = std::clamp(2 * sites_.size(), kFewest, kMost); recent_.size() < wanted) {
    recent_.resize(std::bit_ceil(wanted));
    // An empty entry has an address that belongs at another index, so nothing matches it.
    for (std::size_t index = 0; index < recent_.size(); ++index) recent_[index].address = index + 1;
  }
  return recent_;
}

const Site* SiteCache::find_plain_site(u64 return_address) const {
  constexpr u8 kPlainFlags = Rule::signed_return | Rule::has_frame_record;
  const Site* site = sites_.find(code_key(return_address, true));
  if (site == nullptr || site->frame == Site::kAskEachTime) return nullptr;
  const Rule& rule = site->rule;
  const bool is_plain = rule.kind <= Rule::from_fp && (rule.flags & ~kPlainFlags) == 0;
  constexpr i16 kLastSlot = -static_cast<i16>(sizeof(u64));
  const bool reads_own_frame =
      rule.return_offset <= kLastSlot && (rule.fp_offset == 0 || rule.fp_offset <= kLastSlot);
  return is_plain && reads_own_frame ? site : nullptr;
}

std::optional<StackEnd> step_over_native_frame(CodeMap& code, SiteCache& sites, const Capture& capture,
                                               const Memory& memory, Cursor& cursor) {
  const Rule rule = sites.site(code, cursor.registers.pc, !cursor.exact).rule;
  return NativeStepper(code, capture, memory, cursor, false).step(rule);
}

std::span<const u64> with_leafs_caller(CodeMap& code, SiteCache& sites, std::span<const u64> chain,
                                       u64 link_register, std::vector<u64>& buffer) {
  if (link_register == 0 || chain.empty()) return chain;
  const Rule rule = sites.site(code, chain.front(), false).rule;
  const u64 caller = link_register & code.unsigned_bits();
  if (rule.kind != Rule::from_sp || rule.return_offset != 0 || !code.may_be_return_address(caller))
    return chain;
  buffer.assign({chain.front(), caller});
  buffer.insert(buffer.end(), chain.begin() + 1, chain.end());
  return buffer;
}

void walk_stack(CodeMap& code, SiteCache& sites, const Capture& capture, Walk& walk, bool keep_waypoints) {
  if (!Walker(code, sites, capture, walk, keep_waypoints, false).run())
    Walker(code, sites, capture, walk, keep_waypoints, true).run();
}

void walk_stack(CodeMap& code, SiteCache& sites, const Capture& capture, Walk& walk, LastWalk& last) {
  if (!last.begin(capture, {sites.version(), code.unsigned_bits()}))
    return walk_stack(code, sites, capture, walk);
  const bool is_done = Walker(code, sites, capture, walk, false, false, &last).run();
  last.finish(capture, walk.frames);
  if (!is_done) Walker(code, sites, capture, walk, false, true).run();
}

}  // namespace rootward
