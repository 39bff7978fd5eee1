#include "runtimes/ocaml/walker.h"

#include <bit>

#include "base/hash_map.h"
#include "isa/abi.h"
#include "runtimes/ocaml/processor.h"

namespace rootward::ocaml {
namespace {

// The parent that a callback has taken away from its fiber, as capture.bpf.h finds it; or 0. `sp` is that of
// the C function which called back.
u64 parent_kept_at(u64 sp, const Memory& memory) {
  constexpr u64 kReach = OCAML_ROOT_WORDS * sizeof(u64);
  std::array<u64, 3> record{};
  for (u64 at = sp; at - sp < kReach && memory.read(at, record); at += sizeof(u64)) {
    u64 value = 0;
    std::array<u64, 2> block{};  // Its header, and its first field.
    if (record[0] == 1 && record[1] == 1 && record[2] - at + kReach <= 2 * kReach &&
        memory.read(record[2], value) && memory.read(value - sizeof(u64), block) &&
        (block[0] & 0xff) == OCAML_CONTINUATION_TAG)
      return block[1] - 1;
  }
  return 0;
}

class Walker final : public Runtime {
 public:
  explicit Walker(const Program& program)
      : program_(program),
        processor_(processor_of(program.glue.elf().arch())),
        sp_(abi_of(program.glue.elf().arch()).sp),
        fp_(abi_of(program.glue.elf().arch()).fp),
        host_(program.host) {}

  bool claims(u64 address) override {
    return glue_at(address) != Glue::none || processor_.detour_at(program_, address - program_.bias);
  }

  void begin(const Capture& capture, u64 /*time*/, i32 /*tid*/) override {
    sampled_ = capture.registers;
    most_frames_ = 16;
    for (const Segment& segment : capture.segments) most_frames_ += segment.bytes.size() / sizeof(u64);
    kept_parent_ = crossings_ = milestone_ = 0;
  }

  Step step(Cursor& cursor, const Memory& memory, std::vector<FrameId>& frames) override {
    const Site site = site_at(cursor.registers.pc, !cursor.exact);
    if (site.glue == Glue::none && !site.detour) return {Step::native};
    if (site.glue != Glue::none && (goes_in_a_circle(cursor.registers[sp_]) || frames.size() > most_frames_))
      return {Step::ended, StackEnd::no_progress};
    if (site.detour) {
      // Otherwise the frame is that of the place to which the detour leads.
      if (site.glue != Glue::none || site.detour->kind == Detour::exit) frames.push_back(site.frame);
      return take(*site.detour, cursor, memory);
    }
    if (site.glue == Glue::switches) {
      frames.push_back(site.frame);
      const std::optional<StackEnd> end = processor_.leave_switch(program_, sampled_, cursor, memory);
      return end ? Step{Step::ended, *end} : Step{Step::moved};
    }
    // Where a table needs a register that has not been followed, the walker knows to start again.
    if (!cross(site.glue, cursor, memory)) return {Step::native};
    frames.push_back(site.frame);
    return {Step::moved};
  }

 private:
  struct Site {
    FrameId frame = 0;
    Glue glue = Glue::none;
    std::optional<Detour> detour;
  };

  Glue glue_at(u64 address) const {
    return program_.glue.has_fibers() ? program_.glue.at(address - program_.bias) : Glue::none;
  }

  Site site_at(u64 address, bool is_return) {
    const auto [site, is_new] = sites_[is_return ? 1 : 0].insert(address);
    if (!is_new) return *site;
    *site = {host_.native_frame(address, is_return), glue_at(address),
             processor_.detour_at(program_, address - program_.bias)};
    if (is_return && site->detour && site->detour->target == 0) site->detour.reset();
    return *site;
  }

  Step take(const Detour& detour, Cursor& cursor, const Memory& memory) const {
    Registers& registers = cursor.registers;
    const unsigned base = detour.kind == Detour::c_call ? detour.in_register : sp_;
    if (!registers.has(base)) return {Step::ended, StackEnd::runtime};
    const u64 sp = registers[base] + detour.bytes_to_pop;
    if (detour.kind == Detour::c_call) {
      u64 pushed = 0;
      if (!memory.read(registers[base], pushed)) return {Step::ended, StackEnd::unreadable};
      registers.set(fp_, pushed);
    }
    if (detour.target != 0)
      registers.pc = detour.target + program_.bias;
    else if (detour.bytes_to_pop == 0)
      registers.pc = registers[detour.in_register % Registers::kCount];
    else if (!memory.read(sp - sizeof(u64), registers.pc))
      return {Step::ended, StackEnd::unreadable};
    registers.set(sp_, sp);
    cursor.exact = detour.kind != Detour::exit;
    return {Step::moved};
  }

  bool goes_in_a_circle(u64 sp) {
    if (sp == milestone_) return true;
    if (std::has_single_bit(++crossings_)) milestone_ = sp;
    return false;
  }

  bool cross(Glue glue, Cursor& cursor, const Memory& memory) {
    Cursor caller = cursor;
    if (host_.step_native(caller, memory)) {
      caller = cursor;
      if (glue != Glue::runs_fiber || kept_parent_ == 0 || !step_to_kept_parent(caller, memory)) return false;
    }
    if (glue == Glue::runs_fiber) kept_parent_ = 0;
    // Only the outermost callback in a fiber has found a parent to take away.
    if (const u64 parent = glue == Glue::calls_ocaml ? parent_kept_at(caller.registers[sp_], memory) : 0)
      kept_parent_ = parent;
    cursor = caller;
    // The tables call these frames signal frames, only so that debuggers allow the change of stacks.
    cursor.exact = false;
    return true;
  }

  // Lets the table find the parent wherever it looks in the handler, which lies just above the frame.
  bool step_to_kept_parent(Cursor& cursor, const Memory& memory) {
    std::array<u64, 16> handler{};
    handler.fill(kept_parent_);
    u64 sp = 0;
    std::array<u64, 2> frame{};
    if (!memory.read(kept_parent_, sp) || !memory.read(sp, frame)) return false;
    const auto segment = [](u64 address, const auto& value) {
      return Segment{address, {reinterpret_cast<const u8*>(&value), sizeof value}};
    };
    const Segment mended[] = {segment(kept_parent_, sp), segment(sp, frame),
                              segment(cursor.registers[sp_], handler)};
    return !host_.step_native(cursor, Memory(mended));
  }

  const Program program_;
  const Processor& processor_;
  const unsigned sp_;
  const unsigned fp_;
  Host& host_;
  HashMap<u64, Site> sites_[2];  // Of instructions, and of return addresses.

  // Of the walk in progress.
  Registers sampled_;
  u64 most_frames_ = 0;
  u64 kept_parent_ = 0;
  u64 crossings_ = 0;
  u64 milestone_ = 0;
};

}  // namespace

std::unique_ptr<Runtime> make_walker(const GlueCode& glue, u64 bias, Host& host) {
  return std::make_unique<Walker>(Program{glue, bias, host});
}

}  // namespace rootward::ocaml
