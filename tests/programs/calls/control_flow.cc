// Leaves functions in every way there is, a known number of times each.
// control_flow [DEPTH [ROUNDS]] prints a sum that depends on all of them.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define KEPT extern "C" __attribute__((noipa))

static volatile long sum;
static jmp_buf recovery;

KEPT void t_leaf() { sum = sum + 1; }

KEPT void t_descend(int depth) {
  depth > 1 ? t_descend(depth - 1) : t_leaf();
  sum = sum + 2;
}

// Twenty different functions, each calling the next.
template <int level>
__attribute__((noipa)) void ladder() {
  for (int i = 0; i < 12; ++i) sum = sum + i;
  if constexpr (level < 20) ladder<level + 1>();
  sum = sum + level;
}

KEPT void t_tail_callee() {
  t_leaf();
  sum = sum + 3;
}

KEPT void t_tail_caller() {
  sum = sum + 4;
  t_tail_callee();
}

KEPT void t_through(void (*function)()) { function(); }

// Not traced by 't_*', and deeper than the frames that a longjmp or an exception has just left.
KEPT void roomy() {
  volatile char room[4096];
  room[0] = 1;
  t_leaf();
  sum = sum + room[0];
}

KEPT void t_to_untraced() { roomy(); }

KEPT void t_switch(int which) {
  switch (which) {
    case 0: sum = sum + 11; break;
    case 1: sum = sum * 3; break;
    case 2: sum = sum - 5; break;
    case 3: sum = sum ^ 9; break;
    case 4: sum = sum / 2; break;
    default: sum = sum + 1;
  }
  t_leaf();
  sum = sum + 1;
}

extern "C" __attribute__((noipa, cold)) void t_rare() { sum = sum + 6; }

KEPT void t_split(int rare) {
  if (rare != 0) {
    t_rare();
    sum = sum * 5;
    return;
  }
  sum = sum + 7;
}

KEPT void t_escape() {
  if (sum != -1) longjmp(recovery, 1);
}

KEPT void t_skipped() {
  t_escape();
  sum = sum + 8;
}

KEPT void t_jumps() {
  if (setjmp(recovery) == 0) t_skipped();
  roomy();
  sum = sum + 9;
}

struct Guard {
  ~Guard() { roomy(); }
};

KEPT void t_throw() {
  if (sum != -1) throw 1;
}

KEPT void t_guarded() {
  Guard guard;
  t_throw();
}

KEPT void t_catches() {
  try {
    t_guarded();
  } catch (int) {
    roomy();
  }
  sum = sum + 10;
}

KEPT void t_handler(int) {
  t_leaf();
  sum = sum + 12;
}

KEPT void t_raises() {
  raise(SIGUSR1);
  sum = sum + 13;
}

int main(int count, char** words) {
  signal(SIGUSR1, t_handler);
  for (int round = count > 2 ? atoi(words[2]) : 1; round > 0; --round) {
    ladder<1>();
    t_tail_caller();
    t_through(t_tail_callee);
    t_to_untraced();
    for (int which = 0; which < 6; ++which) t_switch(which);
    t_split(0);
    t_split(1);
    t_jumps();
    t_catches();
    t_raises();
    sum = sum % 1000003;
  }
  t_descend(count > 1 ? atoi(words[1]) : 70);
  printf("%ld\n", sum);
}
