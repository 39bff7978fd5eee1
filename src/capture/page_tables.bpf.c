// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Runs once, in the recorder: finds what reading a hidden page takes, and tries that on one of its own.
#include "bpf/hidden_pages.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct rw_page_tables_trial);
} rw_trials SEC(".maps");

#ifdef RW_BASELINE
#define FIND_VARIABLE(name)
#define RUN_ON_REQUEST SEC("raw_tp")
#else
#define FIND_VARIABLE(name) bpf_kallsyms_lookup_name((const char[]){#name}, sizeof #name, 0, &trial->name)
#define RUN_ON_REQUEST SEC("syscall")
#endif

#define READ_VARIABLE(to, name)                                                 \
  do {                                                                          \
    FIND_VARIABLE(name);                                                        \
    if (trial->name) bpf_probe_read_kernel(&to, sizeof to, (void*)trial->name); \
  } while (0)

RUN_ON_REQUEST
int rw_try_page_tables(void* context __attribute__((unused))) {
  const __u32 zero = 0;
  struct rw_page_tables_trial* trial = bpf_map_lookup_elem(&rw_trials, &zero);
  if (!trial) return 0;
  __u64 direct_map = 0, pages = 0, word = 0;
  __u32 top_shift = 39;  // A kernel that cannot have five levels has no variable for it.
  READ_VARIABLE(direct_map, page_offset_base);
  READ_VARIABLE(pages, max_pfn);
  READ_VARIABLE(top_shift, pgdir_shift);
  const struct rw_page_tables tables = {direct_map, pages * RW_PAGE, top_shift == 48 ? 48 : 39};
  if (!direct_map || rw_read_hidden(&tables, &word, sizeof word, trial->address) != 0) return 0;
  trial->tables = tables;
  trial->word = word;
  return 0;
}
