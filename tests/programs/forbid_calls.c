// forbid_calls NAME,... COMMAND...: runs a command under a seccomp filter like a container's. The names are
// among perf_event_open, bpf and ptrace.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FORBID(name)                                                                    \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strstr(argv[1], #name) ? SYS_##name : ~0U, 0, 1), \
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

int main(int argc, char** argv) {
  if (argc < 3) return 127;
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      FORBID(perf_event_open),
      FORBID(bpf),
      FORBID(ptrace),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0) execvp(argv[2], argv + 2);
  return 127;
}
