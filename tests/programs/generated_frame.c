// Spins below aarch64 code in anonymous memory, whose frame record lies at the bottom of a larger frame.
#include <string.h>
#include <sys/mman.h>

#include "spin.h"

typedef void Generated(void (*callback)(void));

NOINLINE void called_back(void) {
  spin(0.12);
  AFTER_CALL();
}

// Its tables count from the stack pointer, which the frame record below does not give.
NOINLINE __attribute__((optimize("no-omit-frame-pointer"))) void enter(Generated* generated) {
  generated(called_back);
  AFTER_CALL();
}

int main(void) {
  // stp x29, x30, [sp, -64]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 64; ret
  const unsigned words[] = {0xa9bc7bfd, 0x910003fd, 0xd63f0000, 0xa8c47bfd, 0xd65f03c0};
  char* code =
      mmap(NULL, sizeof words, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, words, sizeof words);
  __builtin___clear_cache(code, code + sizeof words);
  enter((Generated*)code);
  return 0;
}
