#include "resolve/capture_settings.h"

#include <atomic>
#include <bit>

namespace rootward {

CaptureSettings::~CaptureSettings() {
  if (is_published_) control_->forget(pid_);
}

void CaptureSettings::inherit_from(const CaptureSettings& parent) {
  settings_ = parent.settings_;
  if (parent.is_published_) publish();
}

bool CaptureSettings::set_plan(rw_plan plan) {
  static std::atomic<u64> last_generation{0};
  plan.generation = ++last_generation;
  return put_plan(settings_.plans, plan) && publish();
}

bool CaptureSettings::publish() {
  if (control_ == nullptr || !control_->set(pid_, settings_)) return false;
  return is_published_ = true;
}

void CaptureSettings::tune_open_stack_bound(const Capture& capture, const Walk& walk) {
  constexpr u64 kSmallestBound = 64 << 10;
  constexpr u64 kLargestBound = u64{1} << 30;
  // The first samples may catch a stack on its way down, and those after them be cut before the bound is
  // back.
  constexpr u64 kWalksBeforeShrinking = 32;
  const u64 used = walk.last_sp - capture.registers[abi_of(capture.arch).sp];
  if (used > kLargestBound || (walk.end != StackEnd::root && walk.end != capture.beyond_copy)) return;
  largest_open_stack_ = std::max(largest_open_stack_, used);
  if (walk.end == StackEnd::root) ++whole_open_stacks_;
  const u64 bound = std::max(kSmallestBound, std::bit_ceil(largest_open_stack_ * 4));
  const bool may_shrink = walk.end == StackEnd::root && whole_open_stacks_ >= kWalksBeforeShrinking;
  if (bound == settings_.open_stack_bound || (bound < settings_.open_stack_bound && !may_shrink)) return;
  settings_.open_stack_bound = bound;
  publish();
}

}  // namespace rootward
