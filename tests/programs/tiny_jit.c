// tiny_jit map|dump [wait]: runs two functions, one after the other, at the same address, and announces them.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret
static const char kLoop[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
static void* code;
static int log_file;
static int is_dump;

static uint64_t now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static int announce(const char name[8]) {
  if (!is_dump) return dprintf(log_file, "%lx %zx %s\n", (uintptr_t)code, sizeof kLoop, name) > 0;
  uint64_t load[8] = {
      (uint64_t)sizeof load << 32, now(CLOCK_MONOTONIC), 0, (uintptr_t)code, (uintptr_t)code, sizeof kLoop};
  memcpy(&load[7], name, 8);
  return write(log_file, load, sizeof load) > 0;
}

__attribute__((always_inline)) static inline void run_code(void) {
  const uint64_t start = now(CLOCK_THREAD_CPUTIME_ID);
  while (now(CLOCK_THREAD_CPUTIME_ID) - start < 100000000) ((void (*)(long))code)(1000000);
}

__attribute__((noipa)) void before(void) { run_code(); }
__attribute__((noipa)) void after(void) { run_code(); }

int main(int count, char** arguments) {
  char path[64];
  is_dump = count > 1 && strcmp(arguments[1], "dump") == 0;
  snprintf(path, sizeof path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
  puts(path);
  fflush(stdout);
  log_file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
  if (is_dump) {
    const uint32_t header[10] = {0x4a695444, 1, sizeof header};
    if (write(log_file, header, sizeof header) < 0) return 1;
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, log_file, 0) == MAP_FAILED) return 1;
  }
  code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kLoop, sizeof kLoop);
  if (!announce("old_one")) return 1;
  before();
  usleep(50000);  // A file's time is exact only to a clock tick.
  if (!announce("new_one")) return 1;
  after();
  if (count > 2) getchar();
}
