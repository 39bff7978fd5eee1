// Burning a given amount of the calling thread's CPU time.
#pragma once

#include <time.h>

#define NOINLINE __attribute__((noinline))

// Keeps a call from becoming a jump.
#define AFTER_CALL() __asm__ volatile("" ::: "memory")

static inline __attribute__((always_inline)) double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Never inlined, so that tests can tell its samples by name.
static NOINLINE __attribute__((unused)) void spin(double seconds) {
  for (const double end = cpu_seconds() + seconds; cpu_seconds() < end;)
    for (int i = 0; i < 200000; ++i) __asm__ volatile("");
}
