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
  if (!are_loaded()) return false;
  const std::lock_guard lock(mutex_);
  const auto put_into = [&](const UniqueFd& table) {
    return bpf_map_update_elem(table.get(), &pid, &settings, BPF_ANY) == 0;
  };
  if (!overflowed_.contains(pid) && put_into(maps_[processes])) return true;
  overflowed_[pid] = settings;
  return (overflow_ && put_into(overflow_)) || grow_overflow();
}

// The table is allocated whole, since older kernels allow no other kind in an interrupt.
bool SharedMaps::grow_overflow() {
  const auto size = static_cast<u32>(4 * (RW_FIRST_PROCESSES + overflowed_.size()));
  UniqueFd table(
      bpf_map_create(BPF_MAP_TYPE_HASH, "rw_overflow", sizeof(i32), sizeof(rw_process), size, nullptr));
  if (!table) return false;
  for (const auto& [pid, settings] : overflowed_) bpf_map_update_elem(table.get(), &pid, &settings, BPF_ANY);
  const u32 slot = 0;
  const int descriptor = table.get();
  if (bpf_map_update_elem(maps_[more_processes].get(), &slot, &descriptor, BPF_ANY) != 0) return false;
  overflow_ = std::move(table);
  return true;
}

void SharedMaps::forget(i32 pid) {
  const std::lock_guard lock(mutex_);
  bpf_map_delete_elem((overflowed_.erase(pid) != 0 ? overflow_ : maps_[processes]).get(), &pid);
}

void SharedMaps::add_program_plan(const rw_program& program, const rw_plan& plan) {
  rw_plans plans{};
  bpf_map_lookup_elem(maps_[programs].get(), &program, &plans);
  if (put_plan(plans, plan)) bpf_map_update_elem(maps_[programs].get(), &program, &plans, BPF_ANY);
}

}  // namespace rootward
