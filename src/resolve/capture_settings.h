// One process's entry in the BPF program's settings.
#pragma once

#include "resolve/process_control.h"
#include "unwind/walker.h"

namespace rootward {

// The entry is made when there is something to say, and removed with this object.
class CaptureSettings {
 public:
  // `control` is null where there is no BPF program.
  CaptureSettings(ProcessControl* control, i32 pid) : control_(control), pid_(pid) {}
  CaptureSettings(const CaptureSettings&) = delete;
  ~CaptureSettings();

  bool is_controlled() const { return control_ != nullptr; }

  void inherit_from(const CaptureSettings& parent);

  // Returns whether the BPF program has the plan. It then sends again what it sends only once.
  bool set_plan(rw_plan plan);

  // Learns from a walk how much to copy of stacks whose end is unknown.
  void tune_open_stack_bound(const Capture& capture, const Walk& walk);

 private:
  bool publish();

  ProcessControl* control_;
  i32 pid_;
  rw_process settings_{.open_stack_bound = kFirstOpenStackBound};
  bool is_published_ = false;
  u64 largest_open_stack_ = 0;
  u64 whole_open_stacks_ = 0;
};

}  // namespace rootward
