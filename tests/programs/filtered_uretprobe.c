// Preloaded, it makes the uretprobe system call answer as on Linux 6.11: seccomp can deny it.
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

long syscall(long number, long a, long b, long c, long d, long e, long f) {
  long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
  if (number != 335) return real(number, a, b, c, d, e, f);
  if (prctl(PR_GET_SECCOMP) == 0) raise(SIGILL);
  errno = EPERM;
  return -1;
}
