// file_stack FILE: waits on a stack that is a private mapping of FILE, of which it has touched only the
// lowest part. Whoever reads that stack from outside makes the kernel read the file.
#include <fcntl.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

static void wait_here(void) {
  if (write(STDOUT_FILENO, "ready\n", 6) == 6) pause();
}

int main(int count, char** arguments) {
  static ucontext_t fiber;
  if (count < 2) return 2;
  getcontext(&fiber);
  fiber.uc_stack.ss_sp =
      mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE, open(arguments[1], O_RDONLY), 0);
  fiber.uc_stack.ss_size = 1 << 15;
  makecontext(&fiber, wait_here, 0);
  return setcontext(&fiber);
}
