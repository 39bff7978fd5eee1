// Does a known number of things from known stacks: traced MODE [COUNT [DEPTH]].
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../spin.h"

#define KEPT __attribute__((noipa))

static long count = 1;
static long depth = 0;
static char* program;

KEPT long leaf(long number, const char* text) { return number * 2 + (text == NULL); }

KEPT void caller(void) {
  for (long i = 0; i < count; ++i) leaf(i, "hello");
  AFTER_CALL();
}

KEPT void descend(long levels, void (*action)(void)) {
  levels > 1 ? descend(levels - 1, action) : action();
  AFTER_CALL();
}

KEPT void allocate(void) {
  for (long i = 0; i < count; ++i) {
    void* volatile block = malloc(100);
    free(block);
  }
}

KEPT void ask_parent(void) {
  for (long i = 0; i < count; ++i) syscall(SYS_getppid);
  AFTER_CALL();
}

KEPT void nap(void) {
  for (long i = 0; i < count; ++i) nanosleep(&(struct timespec){0, 20000000}, NULL);
  AFTER_CALL();
}

KEPT void work(void) {
  spin((double)count / 1000);
  AFTER_CALL();
}

KEPT void files(void) {
  const int file = open("odd \"name\"\n\033[31m", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);
  char text[300];
  memset(text, 'x', sizeof text);
  if (write(file, text, sizeof text) < 0 || open("/missing", O_RDONLY) >= 0) abort();
  int ends[2];
  if (pipe2(ends, O_NONBLOCK) != 0 || write(ends[1], "ping\n", 5) != 5 || read(ends[0], text, 99) != 5)
    abort();
  const struct sockaddr_un address = {AF_UNIX, "absent.socket"};
  if (connect(socket(AF_UNIX, SOCK_STREAM, 0), (const void*)&address, sizeof address) == 0) abort();
  // A path in a page that the process has not touched, and a long one.
  const int page = open("page", O_RDWR | O_CREAT, 0600);
  if (write(page, "/untouched", 11) != 11 ||
      access(mmap(NULL, 11, PROT_READ, MAP_SHARED, page, 0), F_OK) == 0)
    abort();
  text[sizeof text - 1] = 0;
  memset(text, '/', sizeof text - 1);
  if (chdir(text) != 0) abort();
}

KEPT void* in_thread(void* action) {
  ((void (*)(void))action)();
  return NULL;
}

KEPT void four_threads(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, in_thread, ask_parent);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
}

// `count` calls each in the main thread, a thread, a child, and a program that a grandchild runs.
KEPT void family(void) {
  caller();
  pthread_t thread;
  pthread_create(&thread, NULL, in_thread, caller);
  pthread_join(thread, NULL);
  if (fork() == 0) {
    caller();
    char times[24];
    snprintf(times, sizeof times, "%ld", count);
    if (vfork() == 0) _exit(execl(program, program, "calls", times, NULL));
    wait(NULL);
    _exit(0);
  }
  wait(NULL);
}

KEPT void become_true(void) { execl("/bin/true", "true", "from a thread", NULL); }

KEPT void thread_execs(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, in_thread, become_true);
  pthread_join(thread, NULL);
}

static jmp_buf way_out;

KEPT void jump_out(void) { longjmp(way_out, 1); }

// Leaves return probes behind whose functions never return.
KEPT void jumps(void) {
  if (setjmp(way_out) == 0) descend(5, jump_out);
  descend(3, caller);
  AFTER_CALL();
}

int global_number = -7;

KEPT void markers(void) {
  for (long i = 0; i < count; ++i) STAP_PROBE4(traced, tick, i, global_number, 42, "marked");
}

KEPT void await_input(void) {
  char byte;
  if (write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &byte, 1) < 0) abort();
}

KEPT void wait_for_ever(void) {
  for (;;) pause();
}

// One thread never wakes. The main one acts whenever a line comes.
KEPT void serve(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, in_thread, wait_for_ever);
  await_input();
  caller();
  ask_parent();
}

// Two threads want one CPU.
KEPT void contend(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  pthread_t thread;
  pthread_create(&thread, NULL, in_thread, work);
  work();
  pthread_join(thread, NULL);
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*action)(void);
  } modes[] = {{"calls", caller},
               {"malloc", allocate},
               {"syscalls", ask_parent},
               {"naps", nap},
               {"work", work},
               {"files", files},
               {"family", family},
               {"thread-execs", thread_execs},
               {"jumps", jumps},
               {"markers", markers},
               {"serve", serve},
               {"contend", contend},
               {"four-threads", four_threads}};
  program = argv[0];
  count = argc > 2 ? atol(argv[2]) : 1;
  depth = argc > 3 ? atol(argv[3]) : 1;
  for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; ++i)
    if (strcmp(argv[1], modes[i].name) == 0) {
      descend(depth, modes[i].action);
      return 0;
    }
  return 2;
}
