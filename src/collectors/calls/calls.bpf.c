// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reports the entries and exits of probed functions, and pauses processes that have new code.
#include "bpf/cookie.bpf.h"
#include "bpf/identity.bpf.h"
#include "collectors/calls/calls_wire.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct rw_calls_config rw_calls_config SEC(".rodata.own");

#define SIGSTOP 19

struct task_struct___vfork {
  void* vfork_done;
} __attribute__((preserve_access_index));

// The address space that each process had when it was last paused, by its global pid.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 32768);
  __type(key, __u32);
  __type(value, __u64);
} rw_paused SEC(".maps");

static __always_inline struct rw_call_record* begin_record(struct task_struct* task, __u32 type) {
  const __u32 pid = rw_visible_id((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
  const __u32 zero = 0;
  struct rw_losses* lost = bpf_map_lookup_elem(&rw_lost, &zero);
  if (!lost || pid == 0 || pid == rw_calls_config.recorder_pid) return 0;
  struct rw_call_record* record = rw_reserve(sizeof *record);
  if (!record) {
    rw_atomic_add(&lost->total, 1);
    return 0;
  }
  record->type = type;
  record->pid = pid;
  record->tid = rw_field(task, pid) == rw_field(task, tgid)
                    ? pid
                    : rw_visible_id((__u64)BPF_CORE_READ(task, thread_pid));
  record->losses = lost->total;
  return record;
}

// The signal goes first, or the recorder's SIGCONT could overtake it.
static __always_inline void pause_process(struct task_struct* task) {
  struct rw_call_record* record = begin_record(task, RW_CALL_PAUSE);
  if (!record) return;
  bpf_send_signal(SIGSTOP);
  bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline __u64 word_at(const __u64* registers, __u32 word, __u32 none) {
  __u64 value = 0;
  if (word != none) bpf_probe_read_kernel(&value, sizeof value, registers + word);
  return value;
}

SEC("uprobe")
int rw_on_probe(const __u64* registers) {
  struct task_struct* task = rw_current_task();
  const union rw_call_cookie cookie = {.bits = rw_cookie(registers)};
  if (cookie.fields.probe == RW_PAUSING_PROBE) {
    pause_process(task);
    return 0;
  }
  struct rw_call_record* record = begin_record(task, RW_CALL_HIT);
  if (!record) return 0;
  record->probe = cookie.fields.probe;
  record->cpu = bpf_get_smp_processor_id();
  record->address = registers[RW_PC];
  // A signal stack may lie anywhere. Its offsets are below every address, as a deeper frame's are.
  const __u64 sp = registers[RW_SP];
  const __u64 signal_offset = sp - rw_field(task, sas_ss_sp);
  record->stack_pointer = signal_offset < rw_field(task, sas_ss_size) ? signal_offset : sp;
  record->value = word_at(registers, cookie.fields.base, RW_NO_BASE) + cookie.fields.displacement +
                  (word_at(registers, cookie.fields.index, RW_NO_INDEX) << cookie.fields.scale);
  if (cookie.fields.is_memory)
    bpf_probe_read_user(&record->value, sizeof record->value, (void*)record->value);
  record->time = bpf_ktime_get_ns();
  bpf_ringbuf_submit(record, rw_wakeup_flag());
  return 0;
}

// A program faults before it gets anywhere after a fork or an exec. Unlike a tracepoint,
// this event is inherited, and so costs no other process anything.
SEC("perf_event")
int rw_on_page_fault(void* context __attribute__((unused))) {
  struct task_struct* task = rw_current_task();
  const __u32 pid = rw_field(task, tgid);
  const __u64 space = (__u64)BPF_CORE_READ(task, mm) ^ BPF_CORE_READ(task, mm, start_stack);
  const __u64* known = bpf_map_lookup_elem(&rw_paused, &pid);
  if ((known && *known == space) || BPF_CORE_READ((struct task_struct___vfork*)task, vfork_done)) return 0;
  if (bpf_map_update_elem(&rw_paused, &pid, &space, BPF_ANY) == 0) pause_process(task);
  return 0;
}
