// Spins in the handler of faults: at a function's first byte, and at the first byte of an inlined call.
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>

static volatile long sum;
static sigjmp_buf resume;

static void handler(int number) {
  for (int step = 0; step < 200000000; step++) sum += number;
  siglongjmp(resume, 1);
}

static inline __attribute__((always_inline)) void harmless(void) { sum = 1; }
static inline __attribute__((always_inline)) void store(volatile int* place) { *place = 2; }

__attribute__((noipa)) void at_once(volatile int* place) { *place = 1; }

__attribute__((noipa)) void later(volatile int* place) {
  harmless();
  store(place);
  sum = 3;
}

int main(void) {
  signal(SIGSEGV, handler);
  if (!sigsetjmp(resume, 1)) at_once(NULL);
  if (!sigsetjmp(resume, 1)) later(NULL);
}
