// known_path DEPTH SECONDS [PATHS]: spins at the bottom of a call path that a test can work out.
//
// Path P is main, enter_(P % 2), then DEPTH calls to left or right, then spin. Each path lasts
// SECONDS. With "alike" after PATHS, all paths make the same turns and differ only at the root.
// It prints when each path starts, and its CPU time.
#include <stdio.h>
#include <stdlib.h>

#include "spin.h"

static double seconds;

NOINLINE void left(int depth, unsigned state);
NOINLINE void right(int depth, unsigned state);

// The kernel's dump is empty while the page at the stack pointer is being faulted in, which spin is spared.
static NOINLINE void touch_stack(void) {
  volatile char room[512];
  room[0] = 0;
  room[1] = room[0];
}

// Each frame is 112 bytes.
#define DESCEND(mark)                   \
  volatile char room[96];               \
  room[0] = (mark);                     \
  state = state * 1103515245U + 12345U; \
  if (depth == 1) touch_stack();        \
  if (depth == 1)                       \
    spin(seconds);                      \
  else if (state >> 16 & 1)             \
    left(depth - 1, state);             \
  else                                  \
    right(depth - 1, state);            \
  room[1] = room[0]

NOINLINE void left(int depth, unsigned state) { DESCEND(1); }
NOINLINE void right(int depth, unsigned state) { DESCEND(2); }

NOINLINE void enter_0(int depth, unsigned state) {
  left(depth, state);
  __asm__ volatile("nop");
}

NOINLINE void enter_1(int depth, unsigned state) {
  left(depth, state);
  __asm__ volatile("nop; nop");
}

int main(int argc, char** argv) {
  const int depth = atoi(argv[1]);
  const int paths = argc > 3 ? atoi(argv[3]) : 1;
  seconds = atof(argv[2]);
  for (int path = 0; path < paths; ++path) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("start %ld.%09ld\n", now.tv_sec, now.tv_nsec);
    (path % 2 ? enter_1 : enter_0)(depth, argc > 4 ? 0 : path);
  }
  printf("cpu %f\n", cpu_seconds());
  return 0;
}
