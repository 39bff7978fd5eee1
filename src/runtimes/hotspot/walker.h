// Walks the frames of HotSpot's generated code.
//
// A compiled frame has a fixed size, and an interpreted one hangs from the frame pointer. The JVM
// is called from C through its call stub, and calls C with the usual convention, so the
// native unwinder and this one take turns with no help from the thread's anchors.
// Frames that stand anywhere but at a safepoint are left to the Lookahead.
#pragma once

#include "runtimes/hotspot/frame_names.h"
#include "runtimes/hotspot/lookahead.h"

namespace rootward::hotspot {

// An interpreted frame's slots, in bytes below its frame pointer.
constexpr u64 kSenderSpSlot = 8;
constexpr u64 kMethodSlot = 24;

// A method has at most 65,535 words of arguments and locals.
constexpr u64 kLargestLocals = 0x10010 * sizeof(u64);

class Walker {
 public:
  Walker(const Walker&) = delete;
  virtual ~Walker() = default;

  bool is_generated(u64 address) const { return cache_.contains(address); }

  void begin(const Capture& capture) { budget_.renew(capture); }

  // Steps over some frames, and no further than to native code.
  Step walk(Cursor& cursor, const Memory& memory, u64 time, std::vector<FrameId>& frames);

  // The best name for an address without its frame.
  std::optional<FrameId> name(u64 address, bool is_return, u64 time);

 protected:
  struct Position {
    u64 pc = 0;
    u64 sp = 0;
    u64 fp = 0;  // 0 if unknown.
  };

  // What a return address says about its frame.
  struct Site {
    enum Kind : u8 { none, safepoint, deoptimized, interpreted, call_stub, undescribed, return_barrier };

    const Blob* blob = nullptr;
    FrameId frame = 0;  // Of a safepoint or the call stub.
    Kind kind = none;
  };

  Walker(const Layout& layout, const Processor& processor, Host& host);

  // The caller of code that has done nothing yet.
  virtual std::optional<Position> just_called(const Registers& registers) = 0;

  // The frame's stack pointer, if the registers are those of a thread part of the way through `handler`.
  virtual std::optional<u64> sp_in_deopt_handler(u64 handler, const Registers& registers) = 0;

  virtual std::optional<Position> step_frameless(const Blob& blob, const FramelessCode& part,
                                                 const Registers& registers) = 0;

  // Whether a compiled method's jump through a register or memory stays within it.
  virtual bool is_switch(const Blob& blob, const Lookahead::Stop& stop) const = 0;

  // The caller of a stub that the Lookahead has followed to a jump, if it has left its frame by then.
  virtual std::optional<Position> jumping_from_stub(const Blob& blob, const Lookahead::Stop& stop) = 0;

  Position position_of(const Registers& registers) const;
  Registers registers_at(const Position& at) const;
  u64 unsigned_address(u64 address) const { return address & processor_.address_mask; }
  void append(FrameId frame) { frames_->push_back(frame); }
  void look_ahead(const Blob& blob, CodeRange code, const Registers& registers, Lookahead::Order order) {
    lookahead_.start(blob.serial, code, registers, *memory_, order);
  }

  Site site_at(u64 pc);
  Site classify(u64 pc);
  bool returns_to_java(u64 pc) { return site_at(pc).kind != Site::none; }
  const FramelessCode* frameless_at(u64 pc);
  bool is_call_stub(const Blob& blob, u64 pc) const;
  FrameId stub_frame(const Blob& blob, u64 pc);

  // Each appends the frame, if it can be named, and gives its caller.
  std::optional<Position> step_returned(const Position& at);
  std::optional<Position> step_interrupted(const Registers& registers);
  std::optional<Position> step_deoptimized(const Blob& blob, const Position& at);
  std::optional<Position> step_interpreted(const Position& at, const Registers* interrupted);
  std::optional<Position> step_undescribed(const Blob& blob, const Registers& registers, bool exact);
  std::optional<Position> step_compiled(const Blob& blob, const Registers& registers, bool exact);
  std::optional<Position> step_stub(const Blob& blob, const Registers& registers, bool exact);

  // Callers as the Lookahead's last stop shows them.
  Position returning() const;
  Position calling_interpreter() const;
  Position above_on_paper(u64 frame_end) const;
  std::optional<Position> leaving_stub(const Blob& blob, const Lookahead::Stop& stop);
  std::optional<Position> leaving_for_handler(const Lookahead::Stop& stop);

  std::optional<Position> above(u64 frame_end);
  std::optional<Position> above_checked(const Blob& blob, u64 sp);
  bool read(u64 address, u64& value);

  const Processor processor_;
  Host& host_;
  Layout layout_;
  WorkBudget budget_;
  Target target_;
  CodeCache cache_;
  FrameNames names_;
  Lookahead lookahead_;
  std::optional<InterpreterMap> interpreter_;
  u64 call_stub_return_;
  HashMap<u64, Site> sites_;
  HashMap<u64, FrameId> stub_frames_;

  // Of the walk under way.
  const Memory* memory_ = nullptr;
  std::vector<FrameId>* frames_ = nullptr;
  u64 time_ = 0;
  bool ran_off_copy_ = false;
};

std::unique_ptr<Walker> make_x86_64_walker(const Layout& layout, Host& host);
std::unique_ptr<Walker> make_aarch64_walker(const Layout& layout, Host& host);

}  // namespace rootward::hotspot
