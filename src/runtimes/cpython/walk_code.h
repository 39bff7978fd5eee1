// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A code object's stamp, which tells it from the others that have had its address.
//
// From 3.12 that is its serial number. Older ones have none, and their names and lines may be of any length,
// too long to compare at each sample. Their stamp is a digest of their fields, and of about the first 160
// bytes of their name, file and line table.
#pragma once

// A stamp has a bit for each of those parts that could not be read.
enum { CPYTHON_NAME_PART = 1, CPYTHON_FILE_PART = 2, CPYTHON_LINES_PART = 4 };

CPYTHON_INLINE __u64 cpython_part(const struct cpython_walk* walk, __u64 part) {
  const struct cpython_plan* plan = &walk->plan;
  return cpython_code_word(walk->code, part == CPYTHON_NAME_PART   ? plan->code_name
                                       : part == CPYTHON_FILE_PART ? plan->code_file
                                                                   : plan->code_lines);
}

// 0 if it cannot be read.
CPYTHON_INLINE __u64 cpython_digest_body(struct cpython_walk* walk, __u64 part) {
  const struct cpython_plan* plan = &walk->plan;
  if (cpython_read(walk, walk->content, sizeof walk->content, cpython_part(walk, part) + plan->header) != 0)
    return 0;
  __u64 start = 16;
  __u64 size = walk->content[0];
  if (part != CPYTHON_LINES_PART) {
    const __u64 state = walk->content[2] >> plan->text_state_shift;
    start = (state & CPYTHON_TEXT_IS_ASCII ? plan->ascii_text : plan->wide_text) - plan->header;
    size *= state & CPYTHON_TEXT_UNIT;
  }
  __u64 hash = cpython_mix(0, size);
  for (__u64 index = 0; index < CPYTHON_CONTENT_WORDS; ++index) {
    const __u64 at = 8 * index - start;
    if (at >= size) continue;
    // What follows the end belongs to something else.
    const __u64 left = size - at;
    hash = cpython_mix(hash, walk->content[index] << (left < 8 ? 64 - 8 * left : 0));
  }
  return hash | 1;
}

CPYTHON_OUTLINE(cpython_digest)

// Leaves the object's start in `walk->code`. To check an earlier stamp, `left_out` is that stamp.
CPYTHON_INLINE __u64 cpython_stamp(struct cpython_walk* walk, __u64 address, __u64 left_out) {
  const struct cpython_plan* plan = &walk->plan;
  cpython_read(walk, walk->code, sizeof walk->code, address);
  // Each interpreter of a process counts from the start, and gives 0 once its numbers have run out.
  const __u32 first_line = cpython_code_number(walk->code, plan->code_first_line);
  const __u64 version = plan->code_version ? cpython_code_number(walk->code, plan->code_version) : 0;
  if (version) return version << 32 | first_line << 3;

  __u64 hash = cpython_mix(first_line, cpython_code_word(walk->code, plan->header));
  __u64 unread = 0;
  for (__u64 part = CPYTHON_NAME_PART; part <= CPYTHON_LINES_PART; part *= 2) {
    const __u64 digest = left_out & part ? 0 : cpython_digest(walk, part);
    if (!digest) unread |= part;
    hash = cpython_mix(cpython_mix(hash, cpython_part(walk, part)), digest);
  }
  return hash << 3 | unread;
}
