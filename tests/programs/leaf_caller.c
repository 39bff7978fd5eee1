// Spends its time in a leaf, which makes no frame record on aarch64, and in the leaf's caller.
#include <signal.h>

#include "spin.h"

NOINLINE void leaf(void) {
  for (int i = 0; i < 200000; ++i) __asm__ volatile("");
}

__attribute__((noipa)) void caller(int signal_number) {
  (void)signal_number;
  for (const double end = cpu_seconds() + 0.3; cpu_seconds() < end;) {
    leaf();
    for (int i = 0; i < 200000; ++i) __asm__ volatile("");
  }
}

int main(void) {
#ifdef IN_HANDLER
  signal(SIGUSR1, caller);
  raise(SIGUSR1);
#else
  caller(0);
#endif
  return 0;
}
