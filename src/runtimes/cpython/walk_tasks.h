// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The steps that list the asyncio tasks that await the running one. That has to be done at the sample: a
// moment later the task is done, and they have moved on.
//
// A coroutine does not know its task, but the C function that resumed it does, so the task is looked for on
// the C stack. From there, the callbacks that will be called when a future is done lead to what waits for it.
#pragma once

enum { CPYTHON_TASK_REACH = 192, CPYTHON_MOST_CALLBACKS = 8, CPYTHON_MOST_HELD = 16 };

// Whether there is a task to look for.
CPYTHON_INLINE int cpython_start_task_search(struct cpython_walk* walk, __u64 sp) {
  walk->future = walk->awaitable = walk->callbacks_seen = walk->moves = 0;
  walk->tries_left = walk->place ? CPYTHON_TASK_REACH : 0;
  if (!walk->place) walk->place = sp & ~7ULL;
  if (!walk->coroutine || walk->unreadable) return 0;
  cpython_mark(walk, CPYTHON_TASKS, walk->coroutine_frames);
  return 1;
}

// Before 3.11 no frame says where its loop is on the C stack, but the coroutine's address is saved just
// there.
CPYTHON_INLINE int cpython_pass_stack(struct cpython_walk* walk) {
  const __u64 size = sizeof walk->content;
  const int is_at_top = walk->self - walk->place < size;
  if (is_at_top || cpython_read(walk, walk->content, size, walk->place) != 0) return 1;
  // NOLINTNEXTLINE(modernize-loop-convert): this is also compiled as C.
  for (int index = 0; index < CPYTHON_CONTENT_WORDS; ++index) {
    if (walk->content[index] != walk->coroutine) continue;
    walk->place -= size;
    walk->tries_left = CPYTHON_TASK_REACH;
    return 0;
  }
  walk->place += size;
  return 0;
}

// Returns 1 once the search is over. The task, if there is one, is then `walk->future`.
CPYTHON_INLINE int cpython_try_task(struct cpython_walk* walk) {
  if (!walk->tries_left) return walk->plan.minor > 10 || cpython_pass_stack(walk);
  const __u64 object = cpython_word(walk, walk->place);
  walk->place += 8;
  walk->tries_left--;
  const __u64 first = walk->plan.header + 8 * CPYTHON_FIRST_TASK_WORD;
  if (object % 8 != 0 || object < 0x10000 || object >> 56 != 0 ||
      cpython_read(walk, walk->content, 8ULL * CPYTHON_TASK_WORDS, object + first) != 0)
    return 0;
  __u64 index = 0;
  while (index < CPYTHON_TASK_WORDS && walk->content[index] != walk->coroutine) ++index;
  if (index == CPYTHON_TASK_WORDS || !cpython_is_object(walk, object)) return 0;
  walk->task_coroutine = first + 8 * index;
  if (cpython_kind(walk, object) == CPYTHON_TASK) walk->future = object;
  return walk->future || walk->unreadable;
}

// The first object of `kind` among `count` references, or among the contents of that many cells.
CPYTHON_INLINE __u64 cpython_find_held(struct cpython_walk* walk, __u64 references, __u64 count,
                                       int are_cells, __u64 kind) {
  for (__u64 index = 0; index < CPYTHON_MOST_HELD && index < count; ++index) {
    __u64 object = cpython_word(walk, references + 8 * index);
    if (are_cells) object = cpython_word(walk, object + walk->plan.header);
    if (cpython_kind(walk, object) == kind) return object;
  }
  return 0;
}

// Whether `function` was defined in asyncio's tasks.py or taskgroups.py.
CPYTHON_INLINE int cpython_is_asyncios(struct cpython_walk* walk, __u64 function) {
  const struct cpython_plan* plan = &walk->plan;
  const __u64 code = cpython_word(walk, function + plan->header + (plan->minor < 10 ? 0 : 32));
  const __u64 file = cpython_word(walk, code + plan->code_file);
  const __u64 state = cpython_word(walk, file + plan->header + 16) >> plan->text_state_shift;
  const __u64 end = file + (state & CPYTHON_TEXT_IS_ASCII ? plan->ascii_text : plan->wide_text) +
                    cpython_word(walk, file + plan->header);
  // In a path with wider characters, the function's name has to do.
  if ((state & CPYTHON_TEXT_UNIT) != 1) return 1;
  const __u64 folder = cpython_word(walk, end - 8) == CPYTHON_TEXT("tasks.py") ? end - 16 : end - 21;
  return cpython_word(walk, folder) == CPYTHON_TEXT("asyncio/");
}

// The task or future that waits for `walk->future` through `callback`, or 0. Only asyncio's own callbacks
// count, since nothing says what another does with the futures that it holds.
CPYTHON_INLINE __u64 cpython_waiter_body(struct cpython_walk* walk, __u64 callback) {
  const struct cpython_plan* plan = &walk->plan;
  const __u64 kind = cpython_kind(walk, callback);
  const __u64 first = cpython_word(walk, callback + plan->header);
  const __u64 second = cpython_word(walk, callback + plan->header + 8);
  if (kind == CPYTHON_BUILTIN || kind == CPYTHON_TASK_WAKEUP) {
    const __u64 task = kind == CPYTHON_BUILTIN ? second : first;
    const int is_waiting = cpython_word(walk, task + walk->task_coroutine - 8) == walk->future;
    return is_waiting && cpython_kind(walk, task) == CPYTHON_TASK ? task : 0;
  }
  const __u64 function = kind == CPYTHON_METHOD || kind == CPYTHON_PARTIAL ? first : callback;
  if (cpython_kind(walk, function) != CPYTHON_FUNCTION || !cpython_is_asyncios(walk, function)) return 0;
  const __u64 fields = function + plan->header;
  const __u64 name =
      cpython_word(walk, cpython_word(walk, fields + (plan->minor < 10 ? 48 : 16)) + plan->ascii_text);
  if (kind == CPYTHON_METHOD)  // TaskGroup._on_task_done. The group's only task is the one that entered it.
    return name == CPYTHON_TEXT("_on_task")
               ? cpython_find_held(walk, cpython_attributes(walk, second), CPYTHON_MOST_HELD, 0, CPYTHON_TASK)
               : 0;
  // These are _release_waiter of wait_for(), and the callbacks of gather(), wait() and shield().
  if (kind == CPYTHON_PARTIAL ? name != CPYTHON_TEXT("_release")
                              : name != CPYTHON_TEXT("_done_ca") && name != CPYTHON_TEXT("_on_comp") &&
                                    name != CPYTHON_TEXT("_inner_d"))
    return 0;
  const __u64 tuple =
      kind == CPYTHON_PARTIAL ? second : cpython_word(walk, fields + (plan->minor < 10 ? 32 : 56));
  return cpython_find_held(walk, tuple + plan->tuple_items, cpython_word(walk, tuple + plan->header),
                           kind != CPYTHON_PARTIAL, CPYTHON_FUTURE);
}

CPYTHON_OUTLINE(cpython_waiter)

// Whether the generator whose frame was read last stands at `yield from`, and not at `yield`.
CPYTHON_INLINE int cpython_is_delegating(struct cpython_walk* walk, __s64 state) {
  const struct cpython_plan* plan = &walk->plan;
  if (plan->minor > 12) return state > plan->created_state + 1;
  // The argument of the RESUME that comes next says what it resumes.
  if (plan->minor > 10)
    return (__u8)cpython_word(walk, cpython_field(walk, plan->frame_instruction) + 3) >= 2;
  const __u8 yield_from = 72;
  const __u64 instructions = cpython_word(walk, cpython_frame_code(walk) + plan->code_instructions) + 32;
  return (__u8)cpython_word(walk, instructions + cpython_position(walk) + 2) == yield_from;
}

// What the suspended frame that was read last, from `frame`, awaits. It is the last of its values.
CPYTHON_INLINE __u64 cpython_awaited(struct cpython_walk* walk, __u64 frame) {
  const struct cpython_plan* plan = &walk->plan;
  __u64 top = cpython_field(walk, plan->frame_top);
  if (plan->minor >= 10 && plan->minor <= 13)
    top = 8ULL * (__u32)top +
          (plan->minor == 10 ? cpython_field(walk, plan->frame_values) : frame + plan->frame_values);
  // From 3.15, an empty value follows it.
  const __u64 last = cpython_untagged(cpython_word(walk, top - 8));
  return last ? last : cpython_untagged(cpython_word(walk, top - 16));
}

// Appends the frame of `walk->awaitable`, if it has one, and moves on to what it awaits, or to 0.
// Returns 1 if it is running or done, or cannot be read.
CPYTHON_INLINE int cpython_follow(struct cpython_walk* walk) {
  const struct cpython_plan* plan = &walk->plan;
  const __u64 object = walk->awaitable;
  if (cpython_is_circling(walk, walk->moves++, object)) return cpython_break_off(walk, object);
  const __u64 kind = cpython_kind(walk, object);
  if (walk->unreadable) return 1;
  walk->awaitable = kind == CPYTHON_WRAPPER ? cpython_word(walk, object + plan->header) : 0;
  if (kind == CPYTHON_WRAPPER || kind == CPYTHON_FUTURE_ITERATOR) return 0;
  if (kind != CPYTHON_COROUTINE && kind != CPYTHON_GENERATOR) {
    cpython_mark(walk, CPYTHON_NATIVE_AWAITABLE, 0);
    return 0;
  }
  const __u64 frame =
      plan->minor < 11 ? cpython_word(walk, object + plan->generator_frame) : object + plan->generator_frame;
  if (cpython_read_frame(walk, frame) != 0) return cpython_break_off(walk, frame);
  const __s64 state = plan->minor < 11 ? cpython_frame_object_state(walk)
                                       : (__s8)cpython_word(walk, object + plan->generator_state);
  if (state < plan->created_state || state >= plan->running_state) return cpython_break_off(walk, object);
  cpython_append_frame(walk, 0);
  if (state == plan->created_state || (kind == CPYTHON_GENERATOR && !cpython_is_delegating(walk, state)))
    return 0;
  walk->awaitable = cpython_awaited(walk, frame);
  return walk->awaitable ? 0 : cpython_break_off(walk, frame);
}

// Callback number `index` of `walk->future`, from 1 on, or 0 if it has no more.
CPYTHON_INLINE __u64 cpython_later_callback(struct cpython_walk* walk, __u64 index) {
  const struct cpython_plan* plan = &walk->plan;
  const __u64 list = cpython_word(walk, walk->future + plan->header + CPYTHON_MORE_CALLBACKS);
  if (!list || index >= CPYTHON_MOST_CALLBACKS || index > cpython_word(walk, list + plan->header)) return 0;
  const __u64 pair = cpython_word(walk, cpython_word(walk, list + plan->header + 8) + 8 * (index - 1));
  return cpython_word(walk, pair + plan->tuple_items);
}

// Appends a record at most. Returns 1 once there are no more.
CPYTHON_INLINE int cpython_awaiter_step(struct cpython_walk* walk) {
  if (walk->awaitable) return cpython_follow(walk);
  const __u64 index = walk->callbacks_seen++;
  // The first callback may have been removed while others remain.
  const __u64 callback = index
                             ? cpython_later_callback(walk, index)
                             : cpython_word(walk, walk->future + walk->plan.header + CPYTHON_FIRST_CALLBACK);
  if (!callback) return index != 0;
  const __u64 waiter = cpython_waiter(walk, callback);
  if (!waiter) return walk->unreadable != 0;
  if (cpython_is_circling(walk, walk->moves++, waiter)) return cpython_break_off(walk, waiter);
  walk->future = waiter;
  walk->callbacks_seen = 0;
  if (cpython_kind(walk, waiter) != CPYTHON_TASK) return 0;
  cpython_mark(walk, CPYTHON_AWAITER, 0);
  walk->awaitable = cpython_word(walk, waiter + walk->task_coroutine);
  return 0;
}
