// phases SECONDS THREADS: each thread goes round `steady` work, `bursts` of work between naps, `copying` in
// the kernel, and `dozing`. It prints the CPU seconds that each took, by the threads' own clocks.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "spin.h"

static double length;
static _Atomic long nanoseconds[4];

static inline __attribute__((always_inline)) void use(double seconds) {
  for (const double end = cpu_seconds() + seconds; cpu_seconds() < end;)
    for (int i = 0; i < 20000; ++i) __asm__ volatile("");
}

NOINLINE void steady(void) { use(0.04); }

NOINLINE void bursts(void) {
  for (int i = 0; i < 20; ++i) {
    use(0.001);
    usleep(1000);
  }
}

NOINLINE void copying(void) {
  static __thread char room[1 << 16];
  const int zeros = open("/dev/zero", O_RDONLY);
  for (const double end = cpu_seconds() + 0.02; cpu_seconds() < end;)
    for (int i = 0; i < 50; ++i)
      if (read(zeros, room, sizeof room) != sizeof room) abort();
  close(zeros);
}

NOINLINE void dozing(void) {
  for (int i = 0; i < 5; ++i) usleep(4000);
  AFTER_CALL();
}

static void* go_round(void* unused) {
  void (*const phases[])(void) = {steady, bursts, copying, dozing};
  while (cpu_seconds() < length)
    for (int phase = 0; phase < 4; ++phase) {
      const double start = cpu_seconds();
      phases[phase]();
      nanoseconds[phase] += (long)((cpu_seconds() - start) * 1e9);
    }
  return unused;
}

int main(int argc, char** argv) {
  const int count = argc > 2 ? atoi(argv[2]) : 1;
  length = atof(argv[1]) / count;
  pthread_t threads[count];
  for (int index = 0; index < count; ++index) pthread_create(threads + index, NULL, go_round, NULL);
  for (int index = 0; index < count; ++index) pthread_join(threads[index], NULL);
  const char* const names[] = {"steady", "bursts", "copying", "dozing"};
  for (int phase = 0; phase < 4; ++phase) printf("%s %f\n", names[phase], (double)nanoseconds[phase] / 1e9);
  return 0;
}
