// The maps that all BPF programs of a recording share: those of the first to be loaded that has them.
#pragma once

#include <array>

#include "capture/bpf_object.h"
#include "resolve/process_control.h"

namespace rootward {

class SharedMaps final : public ProcessControl {
 public:
  // Before the object is loaded, and after.
  void share_with(BpfObject& object) const;
  void adopt_from(const BpfObject& object);

  bool are_loaded() const { return static_cast<bool>(maps_[processes]); }

  bool set(i32 pid, const rw_process& settings) override;
  void forget(i32 pid) override;
  void add_program_plan(const rw_program& program, const rw_plan& plan) override;

 private:
  enum Map : u8 { processes, programs, wait_copies };
  static constexpr std::array kNames = {"rw_processes", "rw_programs", "rw_wait_copies"};

  std::array<UniqueFd, kNames.size()> maps_;
};

}  // namespace rootward
