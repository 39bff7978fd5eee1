// Calls generated code, which keeps a frame pointer, from `caller`. It spends nearly all of its time
// before its frame is set up and after that is torn down.
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
// pause; push %rbp; pause; mov %rsp, %rbp; pause; pop %rbp; pause; ret
static const unsigned char kCode[] = {0xf3, 0x90, 0x55, 0xf3, 0x90, 0x48, 0x89,
                                      0xe5, 0xf3, 0x90, 0x5d, 0xf3, 0x90, 0xc3};
#else
// isb; stp x29, x30, [sp, -16]!; isb; mov x29, sp; isb; ldp x29, x30, [sp], 16; isb; ret
static const unsigned kCode[] = {0xd5033fdf, 0xa9bf7bfd, 0xd5033fdf, 0x910003fd,
                                 0xd5033fdf, 0xa8c17bfd, 0xd5033fdf, 0xd65f03c0};
#endif

__attribute__((noipa)) static void caller(void (*generated)(void)) {
  for (int i = 0; i < 100000; i++) generated();
}

int main(void) {
  char* code =
      mmap(NULL, sizeof kCode, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kCode, sizeof kCode);
  __builtin___clear_cache(code, code + sizeof kCode);
  while (clock() < CLOCKS_PER_SEC / 4) caller((void (*)(void))code);
  usleep(300000);
  return 0;
}
