// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A code object's stamp, which tells it from the others that have had its address.
//
// From 3.12 that is its serial number. Older ones have none, and their names and lines may be of any length,
// too long to compare at each sample. Their stamp is a digest of their fields, and of the length and the last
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

enum { CPYTHON_DIGEST_WORDS = 8 };

// 0 if it cannot be read.
CPYTHON_INLINE __u64 cpython_digest_body(struct cpython_walk* walk, __u64 part) {
  const struct cpython_plan* plan = &walk->plan;
  const __u64 object = cpython_part(walk, part);
  // One read gives the length, a string's state, and nearly always all of a name.
  const __u64 fields = 32;
  const __u64 most = 8ULL * CPYTHON_DIGEST_WORDS;
  if (cpython_read(walk, walk->content, fields + most, object + plan->header) != 0) return 0;
  __u64 start = 16;
  __u64 size = walk->content[0];
  if (part != CPYTHON_LINES_PART) {
    const __u64 state = walk->content[2] >> plan->text_state_shift;
    start = (state & CPYTHON_TEXT_IS_ASCII ? plan->ascii_text : plan->wide_text) - plan->header;
    size *= state & CPYTHON_TEXT_UNIT;
  }
  __u64 hash = cpython_mix(0, size);
  if (start > fields || size > most) {
    const __u64 skipped = size > most ? size - most : 0;
    if (cpython_read(walk, walk->content, most, object + plan->header + start + skipped) != 0) return 0;
    start = 0;
  }
  const __u64* words = walk->content + start / 8 % CPYTHON_DIGEST_WORDS;
  for (__u64 at = 0; at < most && at < size; at += 8) {
    // What follows the end belongs to something else.
    const __u64 left = size - at;
    hash = cpython_mix(hash, words[at / 8] << (left < 8 ? 64 - 8 * left : 0));
  }
  return hash | 1;
}

CPYTHON_OUTLINE(cpython_digest)

// Neighbouring frames often have the same file.
CPYTHON_INLINE __u64 cpython_file_digest(struct cpython_walk* walk) {
  const __u64 file = cpython_part(walk, CPYTHON_FILE_PART);
  if (file != walk->last_file) walk->last_file_digest = cpython_digest(walk, CPYTHON_FILE_PART);
  walk->last_file = file;
  return walk->last_file_digest;
}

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
    const __u64 digest = left_out & part             ? 0
                         : part == CPYTHON_FILE_PART ? cpython_file_digest(walk)
                                                     : cpython_digest(walk, part);
    if (!digest) unread |= part;
    hash = cpython_mix(cpython_mix(hash, cpython_part(walk, part)), digest);
  }
  return hash << 3 | unread;
}
