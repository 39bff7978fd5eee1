// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Runs once, in the recorder: finds what reading a hidden page takes, and tries that on one of its own.
#include "bpf/hidden_pages.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define READ_VARIABLE(to, name)                                        \
  do {                                                                 \
    const char text[] = name;                                          \
    __u64 address = 0;                                                 \
    if (bpf_kallsyms_lookup_name(text, sizeof text, 0, &address) == 0) \
      bpf_probe_read_kernel(&to, sizeof to, (void*)address);           \
  } while (0)

SEC("syscall")
int rw_try_page_tables(struct rw_page_tables_trial* trial) {
  __u64 direct_map = 0, pages = 0, word = 0;
  __u32 top_shift = 39;  // A kernel that cannot have five levels has no variable for it.
  READ_VARIABLE(direct_map, "page_offset_base");
  READ_VARIABLE(pages, "max_pfn");
  READ_VARIABLE(top_shift, "pgdir_shift");
  const struct rw_page_tables tables = {direct_map, pages * RW_PAGE, top_shift == 48 ? 48 : 39};
  if (!direct_map || rw_read_hidden(&tables, &word, sizeof word, trial->address) != 0) return 0;
  trial->tables = tables;
  trial->word = word;
  return 0;
}
