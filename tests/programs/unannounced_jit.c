// Spins in a copy of one of its functions, in anonymous memory at 0x10000000, and tells no one of it.
// Then it becomes the program that its arguments name, if any.
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

static NOINLINE void count_down(long rounds) {
  while (rounds-- > 0) __asm__ volatile("");
}

int main(int count, char** words) {
  char* code = mmap((void*)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  memcpy(code, (const void*)count_down, 128);
  __builtin___clear_cache(code, code + 128);
  while (cpu_seconds() < 0.2) ((void (*)(long))code)(1000000);
  return count > 1 ? execv(words[1], words + 1) : 0;
}
