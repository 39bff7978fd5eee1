#include "runtimes/hotspot/walker.h"

namespace rootward::hotspot {
namespace {

// A step ends where the stack crosses a multiple of this, so that walks of one stack
// pause at the same frames, and a cut one can be joined to another there.
constexpr u64 kStride = 1024;
constexpr u64 kWorkPerStep = 16;

}  // namespace

Walker::Walker(const Layout& layout, const Processor& processor, Host& host)
    : processor_(processor),
      host_(host),
      layout_(layout),
      budget_(host),
      target_(host, &budget_),
      cache_(layout_, target_),
      names_(layout_, host, target_),
      lookahead_(processor_, target_),
      call_stub_return_(target_.value(layout.statics.call_stub_return)) {}

Walker::Position Walker::position_of(const Registers& registers) const {
  return {registers.pc, registers[processor_.sp],
          registers.has(processor_.fp) ? registers[processor_.fp] : 0};
}

Registers Walker::registers_at(const Position& at) const {
  Registers registers;
  registers.pc = at.pc;
  registers.set(processor_.sp, at.sp);
  if (at.fp != 0) registers.set(processor_.fp, at.fp);
  return registers;
}

void Walker::begin(const Capture& capture) {
  budget_.renew(capture);
  is_over_budget_ = capture.beyond_copy == StackEnd::budget;
  mount_ = capture.payload;
  frames_to_yield_ = 0;
}

Step Walker::walk(Cursor& cursor, const Memory& memory, u64 time, std::vector<FrameId>& frames) {
  memory_ = &memory;
  frames_ = &frames;
  time_ = time;
  ran_off_copy_ = false;
  const Registers& registers = cursor.registers;
  std::optional<Position> at = position_of(registers);
  if (cursor.exact) at = step_interrupted(registers);
  // Only stubs are called from C. Where a Java frame seems to be, the walk has gone astray.
  bool may_leave = cursor.exact;
  // Only a frame that is being built or removed can have no size, and no two in a row.
  bool has_risen = true;
  while (at && is_generated(at->pc)) {
    const Position callee = *at;
    const Site::Kind kind = site_at(callee.pc).kind;
    may_leave = kind == Site::call_stub || kind == Site::undescribed;
    at = step_returned(callee);
    if (at && at->sp <= callee.sp && (!has_risen || at->sp < callee.sp)) at.reset();
    has_risen = at && at->sp > callee.sp;
    if (at && at->sp / kStride != callee.sp / kStride) break;
  }
  if (!budget_.work(kWorkPerStep)) return {Step::ended, StackEnd::runtime};
  if (!at || !(may_leave || is_generated(at->pc)))
    return {Step::ended, ran_off_copy_ ? StackEnd::unreadable : StackEnd::runtime};
  cursor = {registers_at(*at), false};
  return {Step::moved};
}

std::optional<FrameId> Walker::name(u64 address, bool is_return, u64 time) {
  time_ = time;
  begin({});
  const Blob* blob = cache_.find(address, time);
  if (blob == nullptr) return std::nullopt;
  if (blob->method == 0) return stub_frame(*blob, address);
  return names_.compiled(*blob, blob->debug.record_from(address - blob->code.begin + (is_return ? 0 : 1)),
                         time);
}

Walker::Site Walker::site_at(u64 pc) {
  const Site* known = sites_.find(pc);
  if (known != nullptr && known->blob->holds_at(time_)) [[likely]]
    return *known;
  if (!is_generated(pc)) return {};
  // A blob that was found unchanged keeps its sites.
  if (known != nullptr && cache_.find(pc, time_) == known->blob) return *known;
  const Site site = classify(pc);
  if (site.kind != Site::none) sites_[pc] = site;
  return site;
}

Walker::Site Walker::classify(u64 pc) {
  constexpr u64 kLongestCall = 5;
  const Blob* blob = cache_.find(pc, time_);
  if (blob == nullptr) return {};
  if (pc == call_stub_return_) return {blob, names_.stub("call_stub"), Site::call_stub};
  if (blob->kind == Blob::interpreter)
    return {blob, 0, frameless_at(pc) != nullptr ? Site::undescribed : Site::interpreted};
  if (pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1]) return {blob, 0, Site::deoptimized};
  const auto follows_call = [&] {
    return processor_.ends_with_call(as_bytes(target_.exactly(pc - kLongestCall, kLongestCall)));
  };
  if (const auto record = blob->debug.record_at(pc - blob->code.begin)) {
    // With DebugNonSafepoints there are records at other places too, where the frame may differ.
    if (blob->debug.scopes_of(*record, layout_.version).has_values || !follows_call())
      return {blob, names_.compiled(*blob, record, time_), Site::safepoint};
  }
  if (follows_call()) return {blob, 0, Site::undescribed};
  const ThawStubs* stubs = thaw_stubs_in(*blob);
  return stubs != nullptr && pc == stubs->return_barrier ? Site{blob, 0, Site::return_barrier} : Site{};
}

const FramelessCode* Walker::frameless_at(u64 pc) {
  if (!interpreter_) interpreter_.emplace(cache_, target_, processor_.scan_codelet);
  return interpreter_->frameless_at(pc);
}

// Java 20 puts the stubs that several calls share behind the last handler, which ends with its first jump.
bool Walker::is_call_stub(const Blob& blob, u64 pc) const {
  constexpr u64 kLongestHandler = 48;
  if (!blob.handlers.contains(pc)) return blob.call_stubs.contains(pc);
  u64 last = 0;
  for (const u64 handler : blob.deopt_handlers)
    if (blob.handlers.contains(handler)) last = std::max(last, handler);
  if (last == 0 || pc <= last) return false;
  const std::string before = target_.exactly(last, std::min(pc - last, kLongestHandler));
  for (u64 offset = 0; offset < before.size();) {
    const Instruction instruction = processor_.decode(as_bytes(before).subspan(offset));
    if (instruction.flow == Flow::jump || instruction.flow == Flow::indirect_jump) return true;
    offset += std::max<u8>(instruction.length, 1);
  }
  return false;
}

FrameId Walker::stub_frame(const Blob& blob, u64 pc) {
  const auto [frame, is_new] = stub_frames_.insert(pair_key(blob.serial, static_cast<u32>(pc)));
  if (is_new) *frame = names_.stub(cache_.routine_at(blob, pc).name);
  return *frame;
}

std::optional<Walker::Position> Walker::step_returned(const Position& at) {
  const Site site = site_at(at.pc);
  switch (site.kind) {
    case Site::safepoint: append(site.frame); return above(at.sp + site.blob->frame_size);
    case Site::interpreted: return step_interpreted(at, nullptr);
    case Site::deoptimized: return step_deoptimized(*site.blob, at);
    case Site::undescribed: return step_undescribed(*site.blob, registers_at(at), false);
    case Site::call_stub: {
      append(site.frame);
      return at.fp >= at.sp ? above(at.fp + 16) : std::nullopt;
    }
    case Site::return_barrier: return step_frozen(at.sp);
    case Site::none: break;
  }
  return std::nullopt;
}

std::optional<Walker::Position> Walker::step_interrupted(const Registers& registers) {
  const Position at = position_of(registers);
  const Blob* blob = cache_.find(at.pc, time_);
  if (blob == nullptr) {
    append(names_.unknown_method());
    return std::nullopt;
  }
  if (blob->kind == Blob::interpreter && frameless_at(at.pc) == nullptr)
    return step_interpreted(at, &registers);
  if (at.pc == blob->deopt_handlers[0] || at.pc == blob->deopt_handlers[1])
    return step_deoptimized(*blob, at);
  for (const u64 handler : blob->deopt_handlers)
    if (const std::optional<u64> sp = sp_in_deopt_handler(handler, registers))
      return step_deoptimized(*blob, {at.pc, *sp, at.fp});
  return step_undescribed(*blob, registers, true);
}

std::optional<Walker::Position> Walker::step_deoptimized(const Blob& blob, const Position& at) {
  return append_deoptimized(blob, at.sp) ? above(at.sp + blob.frame_size) : std::nullopt;
}

// The JVM has pointed the return address at a handler, and saved the real one in the frame.
bool Walker::append_deoptimized(const Blob& blob, u64 sp) {
  u64 original = 0;
  if (!read(sp + blob.original_pc_offset, original)) return false;
  append(names_.compiled(blob, blob.debug.record_at(unsigned_address(original) - blob.code.begin), time_));
  return true;
}

std::optional<Walker::Position> Walker::step_interpreted(const Position& at, const Registers* interrupted) {
  u64 method = 0;
  u64 bytecode = 0;
  u64 sender_sp = 0;
  if (at.fp < at.sp + kMethodSlot || !read(at.fp - kMethodSlot, method) ||
      !read(at.fp - kSenderSpSlot, sender_sp) ||
      sender_sp - at.fp + processor_.overlap_callee > kLargestLocals + processor_.overlap_callee)
    return std::nullopt;
  // The slot is written at calls, and is the last of a new frame to be pushed.
  const bool has_slot = at.sp <= at.fp - processor_.bytecode_slot;
  if (interrupted != nullptr && interrupted->has(processor_.bytecode) &&
      names_.is_bytecode_of(method, (*interrupted)[processor_.bytecode], time_))
    bytecode = (*interrupted)[processor_.bytecode];
  else if (has_slot && !read(at.fp - processor_.bytecode_slot, bytecode))
    return std::nullopt;
  append(has_slot ? names_.interpreted(method, bytecode, time_) : names_.entered(method, time_));

  // The callee's locals extend the caller's frame, which ended at `sender_sp`. An interpreted
  // caller may have lent the callee the unused end of its expression stack.
  std::optional<Position> caller = above(at.fp + 16);
  if (caller) caller->sp = std::max(caller->sp, sender_sp);
  return caller;
}

std::optional<Walker::Position> Walker::step_undescribed(const Blob& blob, const Registers& registers,
                                                         bool exact) {
  if (blob.kind == Blob::interpreter) return step_frameless(blob, *frameless_at(registers.pc), registers);
  if (is_call_stub(blob, registers.pc)) {
    // The method's own frame is the next one.
    const std::optional<Position> caller = just_called(registers);
    return caller && blob.code.contains(caller->pc) ? caller : std::nullopt;
  }
  if (blob.kind == Blob::compiled) return step_compiled(blob, registers, exact);
  append(blob.kind == Blob::wrapper ? names_.compiled(blob, std::nullopt, time_)
                                    : stub_frame(blob, registers.pc));
  if (objects_ != nullptr && blob.method == objects_->do_yield) {
    frames_to_yield_ = frames_->size();
    // It calls the JVM with a frame record, but its way out may switch to the carrier's stack pointer.
    if (const Position at = position_of(registers); !exact && at.fp >= at.sp)
      return above_checked(blob, at.fp);
  }
  if (thaw_stubs_in(blob) != nullptr) return step_thawing(position_of(registers));
  return step_stub(blob, registers, exact);
}

// The nearest safepoint ahead gives the frame, and also the best guide to the inlined methods.
std::optional<Walker::Position> Walker::step_compiled(const Blob& blob, const Registers& registers,
                                                      bool exact) {
  std::optional<DebugInfo::Record> record;
  std::optional<Position> caller;
  look_ahead(blob, blob.code, registers, Lookahead::Order::nearest_first);
  while (!caller && !blob.handlers.contains(registers.pc)) {
    const std::optional<Lookahead::Stop> stop = lookahead_.next();
    if (!stop) break;
    Position found = returning();
    const bool is_point = stop->kind == StopKind::call || stop->kind == StopKind::poll;
    const bool is_indirect = stop->kind == StopKind::jump_register || stop->kind == StopKind::jump_memory;
    if (is_point || (is_indirect && is_switch(blob, *stop))) {
      const auto here = is_point ? blob.debug.record_at(stop->address - blob.code.begin) : std::nullopt;
      if (is_point && !here) continue;
      if (!record) record = here;
      found = above_on_paper(lookahead_[processor_.sp] + blob.frame_size);
    }
    if (returns_to_java(found.pc)) caller = found;
  }

  // With DebugNonSafepoints, a record without values describes the code that leads up to it.
  const auto following = blob.debug.record_from(registers.pc - blob.code.begin + (exact ? 1 : 0));
  if (following && following != record && !blob.debug.scopes_of(*following, layout_.version).has_values)
    record = following;
  const bool in_prologue = registers.pc < blob.frame_complete;
  append(names_.compiled(blob, in_prologue ? std::nullopt : record, time_));
  return caller || in_prologue ? caller : above_checked(blob, registers[processor_.sp]);
}

std::optional<Walker::Position> Walker::step_stub(const Blob& blob, const Registers& registers, bool exact) {
  look_ahead(blob, blob.code, registers, Lookahead::Order::depth_first);
  while (const std::optional<Lookahead::Stop> stop = lookahead_.next())
    if (const std::optional<Position> caller = leaving_stub(blob, *stop)) return caller;
  // Those that deoptimise do not return to their caller. One that has just saved
  // the link register may have yet to put its caller's address in its place.
  if (exact && processor_.link != Instruction::kNoRegister) return std::nullopt;
  // If the frame is half built, its size leads into an older one, which may show a return address too.
  const Position at = position_of(registers);
  if (exact && at.fp + 16 != at.sp + blob.frame_size) return std::nullopt;
  return above_checked(blob, at.sp);
}

std::optional<Walker::Position> Walker::leaving_stub(const Blob& blob, const Lookahead::Stop& stop) {
  for (const std::string_view finds_handler : {"handle_exception", "forward_exception"})
    if (blob.name.find(finds_handler) != std::string::npos) return leaving_for_handler(stop);
  if (stop.kind == StopKind::call || stop.kind == StopKind::poll) return std::nullopt;
  if (stop.kind != StopKind::ret && blob.kind == Blob::stub) return jumping_from_stub(blob, stop);
  const bool enters_method = stop.kind == StopKind::jump_register || stop.kind == StopKind::jump_memory;
  const Position caller = blob.kind == Blob::adapter && enters_method ? calling_interpreter() : returning();
  const bool returns_to_c = blob.kind == Blob::stub && !is_generated(caller.pc) && host_.is_code(caller.pc);
  return returns_to_c || returns_to_java(caller.pc) ? std::optional(caller) : std::nullopt;
}

// C1's stubs hold the throwing pc as their return address, and then replace it with the handler's.
std::optional<Walker::Position> Walker::leaving_for_handler(const Lookahead::Stop& stop) {
  const u64 fp = lookahead_[processor_.fp];
  Position caller = above_on_paper(fp + 16);
  if (stop.kind == StopKind::call) return returns_to_java(caller.pc) ? std::optional(caller) : std::nullopt;
  if (stop.kind != StopKind::ret && stop.kind != StopKind::jump_register) return std::nullopt;
  caller = stop.kind == StopKind::ret ? returning() : Position{stop.address, lookahead_[processor_.sp], fp};
  const Blob* handler = cache_.find(caller.pc, time_);
  if (handler == nullptr || handler->kind != Blob::compiled) return std::nullopt;
  append(names_.compiled(*handler, std::nullopt, time_));
  return above(caller.sp + handler->frame_size);
}

Walker::Position Walker::returning() const {
  const u64 sp = lookahead_[processor_.sp];
  if (processor_.link == Instruction::kNoRegister)
    return {lookahead_.read(sp), sp + 8, lookahead_[processor_.fp]};
  return {sp != 0 ? unsigned_address(lookahead_[processor_.link]) : 0, sp, lookahead_[processor_.fp]};
}

Walker::Position Walker::above_on_paper(u64 frame_end) const {
  return {unsigned_address(lookahead_.read(frame_end - 8)), frame_end, lookahead_.read(frame_end - 16)};
}

// An adapter has put the arguments between the return address and a compiled caller's frame.
Walker::Position Walker::calling_interpreter() const {
  Position caller = returning();
  if (lookahead_[processor_.sender_sp] - caller.sp < kLargestLocals)
    caller.sp = lookahead_[processor_.sender_sp];
  return caller;
}

// The caller of a frame that ends with the saved frame pointer and the return address.
std::optional<Walker::Position> Walker::above(u64 frame_end) {
  Position caller{.sp = frame_end};
  if (!read(frame_end - 8, caller.pc) || !read(frame_end - 16, caller.fp)) return std::nullopt;
  caller.pc = unsigned_address(caller.pc);
  return caller;
}

// The caller if the blob's frame is complete, which nothing but the result confirms.
std::optional<Walker::Position> Walker::above_checked(const Blob& blob, u64 sp) {
  if (blob.frame_size == 0) return std::nullopt;
  const std::optional<Position> caller = above(sp + blob.frame_size);
  return caller && returns_to_java(caller->pc) ? caller : std::nullopt;
}

bool Walker::read(u64 address, u64& value) {
  if (memory_->read(address, value)) [[likely]]
    return true;
  ran_off_copy_ = true;
  return false;
}

}  // namespace rootward::hotspot
