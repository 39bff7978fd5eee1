// The maps that all BPF programs of a recording share: those of the first to be loaded that has them.
#pragma once

#include <array>
#include <mutex>
#include <unordered_map>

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
  enum Map : u8 { processes, more_processes, programs, wait_copies };
  static constexpr std::array kNames = {"rw_processes", "rw_more_processes", "rw_programs", "rw_wait_copies"};

  bool grow_overflow();

  std::array<UniqueFd, kNames.size()> maps_;
  std::mutex mutex_;
  UniqueFd overflow_;  // The table in rw_more_processes.
  std::unordered_map<i32, rw_process> overflowed_;
};

}  // namespace rootward
