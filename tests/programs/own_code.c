// Maps memory as a JIT compiler does, so that a profiler reads its map, and spends a moment of CPU time.
#include <sys/mman.h>
#include <time.h>

int main(void) {
  if (mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) return 1;
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) {
  }
  return 0;
}
