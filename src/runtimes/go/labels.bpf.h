// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Adds a goroutine's labels to the sample's memory, for labels.cc to read. By the time the recorder could
// look itself, the garbage collector may have given that memory to others.
#pragma once

#include "runtimes/go/plan.h"

#ifdef __cplusplus
#define RW_GO_NO_UNROLLING
#else
#define RW_GO_NO_UNROLLING _Pragma("nounroll")
#endif

#define RW_GO_STRING 16ULL

// An estimate in nanoseconds.
#define RW_GO_OBJECT_COST 150

static __always_inline int rw_go_send(rw_handle handle, __u64 address, __u64 size) {
  struct rw_capture* capture = rw_capture_of(handle);
  if (!capture || !address || !size) return 0;
  capture->runtime_cost += RW_GO_OBJECT_COST;
  rw_add_pieces(capture, rw_send_memory(capture->sample.piece.global_tid, capture->sample.piece.time,
                                        address & ~(RW_SMALL_BLOCK - 1),
                                        (address + size + RW_SMALL_BLOCK - 1) & ~(RW_SMALL_BLOCK - 1)));
  return 0;
}

__noinline int rw_go_send_object(rw_handle handle, __u64 address, __u64 size) {
  return rw_go_send(handle, address, size);
}

__noinline int rw_go_send_text(rw_handle handle, __u64 string) {
  const __u64 size = rw_user_word(string + sizeof(__u64));
  return rw_go_send(handle, rw_user_word(string), size < GO_LONGEST_LABEL ? size : (__u64)GO_LONGEST_LABEL);
}

// An array of strings with their texts, and the word on either side of it, which completes a bucket.
__noinline int rw_go_send_strings(rw_handle handle, __u64 strings, __u64 count) {
  rw_go_send_object(handle, strings - sizeof(__u64), (count + 1) * RW_GO_STRING);
  RW_GO_NO_UNROLLING for (__u64 index = 0; index < 2ULL * GO_MOST_LABELS && index < count; index++)
      rw_go_send_text(handle, strings + index * RW_GO_STRING);
  return 0;
}

static __always_inline int rw_go_send_label_list(rw_handle handle, __u64 labels) {
  rw_go_send_object(handle, labels, 2 * sizeof(__u64));
  const __u64 count = rw_user_word(labels + sizeof(__u64));
  return rw_go_send_strings(handle, rw_user_word(labels),
                            2 * (count < GO_MOST_LABELS ? count : (__u64)GO_MOST_LABELS));
}

// The address of a bucket, with the old ones after the new; 0 beyond the last.
__noinline __u64 rw_go_bucket(__u64 map, __u64 index) {
  const __u64 count = 1ULL << (rw_user_word(map + GO_MAP_ORDER) >> 8 & 63);
  const __u64 first = rw_user_word(map + (index < count ? GO_MAP_BUCKETS : GO_MAP_OLD));
  return first && index < count + count / 2 ? first + (index & (count - 1)) * GO_BUCKET_SIZE : 0;
}

static __always_inline int rw_go_send_label_map(rw_handle handle, __u64 labels) {
  const __u64 map = rw_user_word(labels);
  rw_go_send_object(handle, labels, sizeof(__u64));
  rw_go_send_object(handle, map, GO_MAP_SIZE);
  RW_GO_NO_UNROLLING for (__u64 index = 0; index < 3 << GO_LARGEST_MAP_ORDER >> 1; index++) {
    const __u64 bucket = rw_go_bucket(map, index);
    if (!bucket) break;
    rw_go_send_strings(handle, bucket + GO_BUCKET_SLOTS, 2ULL * GO_BUCKET_SLOTS);
    const __u64 overflow = rw_user_word(bucket + GO_BUCKET_SIZE - sizeof(__u64));
    if (overflow) rw_go_send_strings(handle, overflow + GO_BUCKET_SLOTS, 2ULL * GO_BUCKET_SLOTS);
  }
  return 0;
}

// Gives the value of g.labels. The hook has no branch for them, since the verifier would follow it many
// times.
__noinline __u64 rw_go_send_labels(rw_handle handle, __u64 goroutine, __u64 offset, __u64 are_a_map) {
  const __u64 labels = goroutine && offset ? rw_user_word(goroutine + offset) : 0;
  if (!labels) return 0;
  if (are_a_map)
    rw_go_send_label_map(handle, labels);
  else
    rw_go_send_label_list(handle, labels);
  return labels;
}
