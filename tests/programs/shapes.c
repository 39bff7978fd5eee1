// shapes NAME [ARGUMENT...]: spins below one kind of awkward frame. Each is reached from main
// through `outer`, so that a test knows the whole stack.
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "spin.h"

static char** arguments;
static volatile long watched;

NOINLINE void work(void) {
  spin(0.12);
  AFTER_CALL();
}

NOINLINE void keep(void* memory) { __asm__ volatile("" : : "r"(memory) : "memory"); }

NOINLINE void nest(int depth, void (*bottom)(void)) {
  char room[96];
  keep(room);
  if (depth > 1)
    nest(depth - 1, bottom);
  else
    bottom();
  keep(room);
}

NOINLINE void untouched(void) {
  char room[300 << 10];
  keep(room);
  nest(3, work);
  keep(room);
}

NOINLINE void variable(void) {
  char aligned[64] __attribute__((aligned(256)));
  keep(aligned);
  keep(alloca(5000 + watched));
  work();
  keep(aligned);
}

NOINLINE void handler(int number) {
  work();
  watched = number;
}

NOINLINE void interrupt(void) {
  raise(SIGUSR1);
  AFTER_CALL();
}

static void with_handler(int flags) {
  char* heap = malloc(64 << 20);
  const stack_t stack = {heap + (1 << 20), 0, 65536};
  sigaltstack(&stack, NULL);
  const struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  sigaction(SIGUSR1, &action, NULL);
  nest(1000, interrupt);
}

NOINLINE void in_signal(void) { with_handler(0); }
NOINLINE void on_signal_stack(void) { with_handler(SA_ONSTACK); }

NOINLINE void fiber_main(void) {
  nest(5000, work);
  AFTER_CALL();
}

NOINLINE void fiber(void) {
  ucontext_t caller;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(64 << 20);
  context.uc_stack.ss_size = 1 << 20;
  context.uc_link = &caller;
  makecontext(&context, fiber_main, 0);
  swapcontext(&caller, &context);
}

NOINLINE void* thread_main(void* unused) {
  pthread_setname_np(pthread_self(), "worker");
  nest(2000, work);
  return unused;
}

NOINLINE void threads(void) {
  pthread_t started[2];
  for (int i = 0; i < 2; ++i) pthread_create(&started[i], NULL, thread_main, NULL);
  for (int i = 0; i < 2; ++i) pthread_join(started[i], NULL);
}

static char* page_among_callers(void) {
  return (char*)((long)__builtin_frame_address(0) + (64 << 10) & ~4095L);
}

// Now and then nobody can read a page of its callers, as while the kernel moves one.
NOINLINE void hide_page(void) {
  char* page = page_among_callers();
  for (int i = 0; i < 20; ++i) {
    spin(0.005);
    mprotect(page, 4096, PROT_NONE);
    spin(0.005);
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
  }
}

NOINLINE void hidden_page(void) {
  nest(2000, hide_page);
  AFTER_CALL();
}

static int is_present(const char* page) {
  unsigned long entry = 0;
  const int map = open("/proc/self/pagemap", O_RDONLY);
  pread(map, &entry, sizeof entry, (long)page / 4096 * sizeof entry);
  close(map);
  return entry >> 63 != 0;
}

// Like a swapped page, this one keeps its content, and is absent until somebody reads it.
NOINLINE void drop_page(void) {
  char* page = page_among_callers();
  madvise(page, 4096, MADV_DONTNEED);
  for (int i = 0; i < 1000 && !is_present(page); ++i) spin(0.01);
  work();
  AFTER_CALL();
}

NOINLINE void* dropping_thread(void* unused) {
  nest(2000, drop_page);
  return unused;
}

static void run_thread_on(void* stack, size_t size, void* (*function)(void*)) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, size);
  pthread_create(&thread, &attributes, function, NULL);
  pthread_join(thread, NULL);
}

NOINLINE void dropped_page(void) {
  void* stack = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  run_thread_on(stack, 1 << 20, dropping_thread);
}

NOINLINE void long_work(void) {
  for (int i = 0; i < 10; ++i) work();
}

NOINLINE void large_frame(void) {
  char room[5 << 19];
  keep(room);
  long_work();
  keep(room);
}

NOINLINE void* thread_on_huge_pages(void* unused) {
  char room[5 << 19];
  keep(room);
  nest(100, large_frame);
  keep(room);
  return unused;
}

// The calls of nest are in the middle one of three huge pages, which the thread then leaves alone.
NOINLINE void huge_pages(void) {
  char* stack = aligned_alloc(2 << 20, 6 << 20);
  madvise(stack, 6 << 20, MADV_HUGEPAGE);
  run_thread_on(stack, 6 << 20, thread_on_huge_pages);
}

NOINLINE void forked(void) {
  if (fork() == 0) {
    work();
    _exit(0);
  }
  wait(NULL);
}

NOINLINE __attribute__((noreturn)) void finish(void) {
  work();
  exit(0);
}

NOINLINE void never_returns(void) { finish(); }

NOINLINE void in_vdso(void) {
  struct timespec now;
  for (const double end = cpu_seconds() + 0.12; cpu_seconds() < end;)
    for (int i = 0; i < 5000; ++i) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

NOINLINE void in_kernel(void) {
  for (const double end = cpu_seconds() + 0.12; cpu_seconds() < end;) getppid();
}

NOINLINE void ignore(int number) { watched = number; }

NOINLINE void many_signals(void) {
  signal(SIGUSR1, ignore);
  for (const double end = cpu_seconds() + 0.2; cpu_seconds() < end;) interrupt();
}

// Loads each library in turn, at the same address, and prints that address.
NOINLINE void libraries(void) {
  for (char** path = arguments; *path; ++path) {
    void* library = dlopen(*path, RTLD_NOW);
    void (*enter)(void (*)(void)) = dlsym(library, "enter");
    printf("%p\n", (void*)((long)enter & ~4095L));
    enter(work);
    dlclose(library);
  }
}

NOINLINE void faults(void) {
  char* memory = mmap(NULL, 500 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, 500 << 12, MADV_NOHUGEPAGE);
  for (int page = 0; page < 500; ++page) ((volatile char*)memory)[page << 12] = 1;
}

NOINLINE void writes(void) {
  for (int i = 0; i < 77; ++i) watched = i;
}

NOINLINE void sleeps(void) {
  for (int i = 0; i < 20; ++i) usleep(2000);
}

NOINLINE void several(void) {
  faults();
  writes();
  sleeps();
  work();
  AFTER_CALL();
}

NOINLINE void* short_thread(void* unused) {
  spin(0.005);
  return unused;
}

// Until it is killed: the main thread works, and makes a stream of short threads.
NOINLINE void endless(void) {
  puts("ready");
  fflush(stdout);
  for (;;) {
    pthread_t thread;
    pthread_create(&thread, NULL, short_thread, NULL);
    spin(0.005);
    pthread_join(thread, NULL);
  }
}

NOINLINE void outer(void (*shape)(void)) {
  shape();
  AFTER_CALL();
}

#define TRY(shape) \
  if (argc > 1 && strcmp(argv[1], #shape) == 0) outer(shape)

int main(int argc, char** argv) {
  arguments = argv + 2;
  TRY(work);
  TRY(untouched);
  TRY(variable);
  TRY(in_signal);
  TRY(on_signal_stack);
  TRY(fiber);
  TRY(threads);
  TRY(hidden_page);
  TRY(dropped_page);
  TRY(huge_pages);
  TRY(forked);
  TRY(never_returns);
  TRY(in_vdso);
  TRY(in_kernel);
  TRY(many_signals);
  TRY(libraries);
  TRY(several);
  TRY(endless);
  return 0;
}
