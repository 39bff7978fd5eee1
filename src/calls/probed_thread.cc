#include "calls/probed_thread.h"

namespace rootward::calls {

void ProbedThread::settle(CallStack& stack) {
  if (jump_ && !jump_->loops) stack.leave(jump_->hit.time, jump_->function, jump_->hit.stack_pointer);
  jump_.reset();
}

// A fiber's calls end when it is suspended, and go on as calls that are not counted again.
void ProbedThread::switch_fiber(const ProbeHit& hit, CallStack& stack, SuspendedFibers& fibers) {
  const bool has_suspended = std::exchange(has_suspended_, false);
  // The return address may have been popped already.
  for (const u64 stack_pointer : {hit.stack_pointer, hit.stack_pointer - 8})
    if (const auto fiber = fibers.extract(stack_pointer)) return stack.inherit(hit.time, fiber.mapped());
  has_suspended ? stack.flush(hit.time, stack.end()) : stack.land(hit.time, hit.stack_pointer);
}

void ProbedThread::add(const Probe& probe, FrameId function, const ProbeHit& hit, CallStack& stack,
                       SuspendedFibers& fibers) {
  const u64 bias = hit.address - probe.address;
  const bool only_counts = probe.function && probe.function->stack_may_move;
  const bool was_jumped_to = jump_ && probe.enters && hit.stack_pointer == jump_->hit.stack_pointer &&
                             (jump_->target == probe.function->start + bias || jump_->target == hit.address ||
                              jump_->target_symbol == probe.function->symbol);
  if (was_jumped_to) {
    if (!jump_->loops)
      only_counts ? stack.count_call(hit.time, function)
                  : stack.enter(hit.time, function, hit.stack_pointer, true);
    jump_.reset();
  } else {
    settle(stack);
    if (probe.enters)
      only_counts ? stack.count_call(hit.time, function) : stack.enter(hit.time, function, hit.stack_pointer);
  }

  if (probe.transfer == Probe::lands) return stack.land(hit.time, hit.stack_pointer);
  if (probe.transfer == Probe::switches) switch_fiber(hit, stack, fibers);
  if (probe.transfer == Probe::suspends) {
    fibers.insert_or_assign(hit.stack_pointer, stack);
    has_suspended_ = true;
  }
  if (probe.exit == Probe::ret && !only_counts)
    return stack.leave(hit.time, function, hit.stack_pointer + probe.still_to_pop);
  const std::optional<u64> target = probe.jump_target(hit.value, bias);
  if (!target) return;
  const u64 linked = *target - bias;
  const bool loops = linked >= probe.function->start && linked <= probe.function->entry;
  if (loops || (!only_counts && !probe.function->contains(linked)))
    jump_ = {hit, function, loops ? probe.function->start + bias : *target, probe.target_symbol, loops};
}

}  // namespace rootward::calls
