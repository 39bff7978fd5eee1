#include "collectors/waits/waiting_threads.h"

#include <algorithm>

#include "capture/processor.h"
#include "os/clock.h"
#include "resolve/process_control.h"

namespace rootward {

void read_waiting_stack(u64 end, u64 stack_budget, CopiedSample& sample) {
  const u64 sp = sample.capture->registers[host::kStackPointer];
  if (end <= sp) return;
  if (end - sp > stack_budget) sample.capture->beyond_copy = StackEnd::budget;
  // The red zone may lie below the stack's mapping.
  for (const auto& [start, size] :
       {std::pair(sp - host::kRedZone, host::kRedZone), std::pair(sp, std::min(end - sp, stack_budget))}) {
    std::vector<u8> bytes(size);
    bytes.resize(read_process_memory(sample.raw.tid, start, bytes));
    if (!bytes.empty()) sample.add_memory(start, bytes);
  }
  sample.capture->later_time = monotonic_now();  // Tells a runtime that it may read the rest itself.
  sample.seal();
}

void WaitingThreads::copy_stack(CopiedSample& sample) {
  if (!sample.capture) return;
  if (std::exchange(pid_, sample.raw.pid) != sample.raw.pid) maps_ = read_process_maps(sample.raw.tid);
  const u64 sp = sample.capture->registers[host::kStackPointer];
  const auto area = std::find_if(maps_.begin(), maps_.end(), [&](const MapsLine& line) {
    return sp - line.mapping.start < line.mapping.length;
  });
  if (area == maps_.end()) return;
  u64 end = area->mapping.start + area->mapping.length;
  // A C library puts a thread's control block at the top of its stack. Any other may lie in a large heap.
  if (const u64 tls = sample.capture->tls_base; tls > sp && tls < end)
    end = tls;
  else if (area->mapping.file.path != "[stack]")
    end = std::min(end, sp + kFirstOpenStackBound);
  read_waiting_stack(end, stack_budget_, sample);
}

}  // namespace rootward
