#include <bpf/bpf.h>
#include <gtest/gtest.h>

#include "collectors/cpu/bpf_sampler.h"

namespace rootward {
namespace {

TEST(SharedMaps, HoldAnyNumberOfProcesses) {
  if (const auto obstacle = bpf_obstacle(KernelSettings::read())) GTEST_SKIP() << obstacle->message;
  SharedMaps maps;
  const auto capture = load_sampler_program({}, {}, {}, maps);
  ASSERT_TRUE(capture) << capture.error().message;
  constexpr i32 kProcesses = 6000;
  for (i32 pid = 1; pid <= kProcesses; ++pid) ASSERT_TRUE(maps.set(pid, {.open_stack_bound = 1}));
  maps.forget(1);
  maps.forget(kProcesses);
  for (i32 pid = 2; pid < kProcesses; ++pid)
    ASSERT_TRUE(maps.set(pid, {.open_stack_bound = static_cast<u64>(pid)}));

  const BpfObject& object = (*capture)->object();
  const u32 slot = 0;
  u32 id = 0;
  ASSERT_EQ(bpf_map_lookup_elem(object.map("rw_more_processes"), &slot, &id), 0);
  const UniqueFd more(bpf_map_get_fd_by_id(id));
  for (i32 pid = 1; pid <= kProcesses; ++pid) {
    rw_process found{};
    if (bpf_map_lookup_elem(object.map("rw_processes"), &pid, &found) != 0)
      bpf_map_lookup_elem(more.get(), &pid, &found);
    ASSERT_EQ(found.open_stack_bound, pid == 1 || pid == kProcesses ? 0U : pid);
  }
}

}  // namespace
}  // namespace rootward
