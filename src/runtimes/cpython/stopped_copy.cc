#include "runtimes/cpython/stopped_copy.h"

#include "runtimes/cpython/live_frames.h"

namespace rootward::cpython {

void collect_from(StoppedThread& thread, const cpython_plan& plan) {
  const ReadMemory read = [&thread](u64 address, std::span<u8> into) { return thread.read(address, into); };
  const ReadMemory read_and_copy = [&thread](u64 address, std::span<u8> into) {
    thread.copy_range(address, address + into.size());
    return thread.read(address, into);
  };
  const std::vector<cpython_record> records = list_live_frames(plan, read, thread.tls_base());
  if (records.empty()) return;
  thread.add_payload(rw_cpython_tag,
                     {reinterpret_cast<const u8*>(records.data()), records.size() * sizeof(cpython_record)});
  for (const cpython_record& record : records)
    if (record.position >= 0 && thread.is_new(cpython_mix(record.stamp * u64{0x100000001}, record.address)))
      read_code(plan, read_and_copy, record.address);
}

}  // namespace rootward::cpython
