#include "collectors/aux/aux_spool.h"

#include "base/text.h"
#include "binary/binary.h"

namespace rootward {
namespace {

// Calls take(position, bytes) for what is new in a ring, twice if that wraps around, and hands the space
// back.
template <class Take>
bool drain_positions(const __u64& shared_head, __u64& shared_tail, Bytes ring, Take take) {
  const u64 head = __atomic_load_n(&shared_head, __ATOMIC_ACQUIRE);
  const u64 unread = std::min<u64>(head - shared_tail, ring.size());
  for (u64 tail = head - unread; tail != head;) {
    const Bytes part =
        ring.subspan(tail % ring.size(), std::min<u64>(head - tail, ring.size() - tail % ring.size()));
    take(tail, part);
    tail += part.size();
  }
  __atomic_store_n(&shared_tail, head, __ATOMIC_RELEASE);
  return unread > 0;
}

// Without it, a reader would not take this kernel's vDSO for the one that ran.
void append_vdso_build_id(std::string& out) {
  constexpr std::size_t kIdField = 24;
  const std::string path = "[vdso]";
  const std::string id = BinaryStore({.live = true}).get({.file = {path}})->identity().build_id;
  std::string body;
  append_raw(body, kKernelPid);
  for (std::size_t digit = 0; digit + 1 < id.size(); digit += 2)
    body += static_cast<char>(parse_unsigned(id.substr(digit, 2), 16).value_or(0));
  body.resize(sizeof kKernelPid + kIdField);
  perf::append_record(out, perf::kBuildIdRecord, PERF_RECORD_MISC_USER, body + path + '\0');
}

}  // namespace

AuxSpool::AuxSpool(const AuxEvent& event, const perf_event_mmap_page& clock, const std::string& cpu_id,
                   Write write)
    : attribute_(perf::attribute_of(event.attribute)),
      unit_(event.kind == perf::kIntelBts ? perf::kBtsRecordSize : 1),
      write_(std::move(write)) {
  attribute_.name = event.name;
  attribute_.ids = {1};
  std::vector<u64> info = event.info;
  info[perf::kTimeShift] = clock.time_shift;
  info[perf::kTimeMultiplier] = clock.time_mult;
  info[perf::kTimeZero] = clock.time_zero;
  info[perf::kHasTimeZero] = clock.cap_user_time_zero;
  std::string body;
  append_raw(body, u64{event.kind});
  for (const u64 field : info) append_raw(body, field);
  std::string head = perf::FileOutline{{attribute_},
                                       {{perf::kArchFeature, perf::text_feature("x86_64")},
                                        {perf::kCpuIdFeature, perf::text_feature(cpu_id)}}}
                         .pipe_head();
  perf::append_record(head, perf::kAuxtraceInfoRecord, 0, body);
  append_vdso_build_id(head);
  write_(head);
}

void AuxSpool::add_mapping(const MappingEvent& mapping) {
  std::string record;
  perf::append_mapping(record, attribute_, mapping);
  write_(record);
}

void AuxSpool::add_task(const TaskEvent& task) {
  std::string record;
  perf::append_task(record, attribute_, task);
  write_(record);
}

bool AuxSpool::drain(const AuxRings& rings, u64 tsc) {
  perf_event_mmap_page& control = *rings.control;
  drain_positions(control.data_head, control.data_tail, rings.records,
                  [&](u64 /*position*/, Bytes records) { write_(as_text(records)); });
  return drain_positions(control.aux_head, control.aux_tail, rings.trace, [&](u64 position, Bytes trace) {
    // BTS leaves the end of the ring unused where no whole record fits.
    trace = trace.first(trace.size() - trace.size() % unit_);
    if (trace.empty()) return;
    const std::string padding(-trace.size() % 8, '\0');
    std::string body;
    for (const u64 field : {trace.size() + padding.size(), position, tsc}) append_raw(body, field);
    for (const u32 field : {rings.cpu, ~u32{0}, rings.cpu, u32{0}}) append_raw(body, field);
    std::string record;
    perf::append_record(record, perf::kAuxtraceRecord, 0, body);
    write_(record);
    write_(as_text(trace));
    write_(padding);
  });
}

}  // namespace rootward
