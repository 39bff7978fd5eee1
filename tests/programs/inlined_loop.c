// Spends a fifth of a second of CPU time in main > outer > middle > inner, the last two inlined.
#include <time.h>

volatile long sink;

static inline __attribute__((always_inline)) void inner(long n) {
  for (int i = 0; i < 100000; i++) sink += n * i;  // The hot line.
}

static inline __attribute__((always_inline)) void middle(long n) {
  inner(n);
  sink++;
}

__attribute__((noinline)) void outer(void) {
  while (clock() < CLOCKS_PER_SEC / 5) middle(sink & 7);
}

int main(void) {
  outer();
  return 0;
}
