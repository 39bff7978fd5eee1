#include "capture/shared_maps.h"

#include <bpf/bpf.h>
#include <fcntl.h>

namespace rootward {

void SharedMaps::share_with(BpfObject& object) const {
  for (std::size_t index = 0; index < kNames.size(); ++index)
    if (maps_[index]) object.share_map(kNames[index], maps_[index].get());
}

void SharedMaps::adopt_from(const BpfObject& object) {
  for (std::size_t index = 0; index < kNames.size(); ++index)
    if (!maps_[index]) maps_[index].reset(::fcntl(object.map(kNames[index]), F_DUPFD_CLOEXEC, 0));
}

bool SharedMaps::set(i32 pid, const rw_process& settings) {
  return are_loaded() && bpf_map_update_elem(maps_[processes].get(), &pid, &settings, BPF_ANY) == 0;
}

void SharedMaps::forget(i32 pid) { bpf_map_delete_elem(maps_[processes].get(), &pid); }

void SharedMaps::add_program_plan(const rw_program& program, const rw_plan& plan) {
  rw_plans plans{};
  bpf_map_lookup_elem(maps_[programs].get(), &program, &plans);
  if (put_plan(plans, plan)) bpf_map_update_elem(maps_[programs].get(), &program, &plans, BPF_ANY);
}

}  // namespace rootward
