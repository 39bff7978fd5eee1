// threads MODE: calls t_* functions a known number of times from threads, children and libraries.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile long sum;

KEPT void t_leaf(void) { sum++; }

KEPT void t_work(long calls) {
  while (calls-- > 0) t_leaf();
  sum++;
}

#ifndef LIBRARY
// Each is awkward in its first or last instruction.
void t_empty(void);
void t_spins(long rounds);
void t_locked(volatile long* counter);
void t_maybe(long jumps);
void t_data(void);
#define FUNCTION(name, body) \
  ".globl " #name "\n.type " #name ",@function\n" #name ":\n" body "\n.size " #name ",.-" #name "\n"
#ifdef __aarch64__
__asm__(".text\n"                                                                    //
        FUNCTION(t_empty, "ret")                                                     //
        FUNCTION(t_spins, "subs x0, x0, 1; b.ne t_spins; ret")                       //
        FUNCTION(t_locked, "ldr x1, 1f; str x1, [x0]; ret; 1: .word 0xd65f03c0, 0")  //
        FUNCTION(t_maybe, "cmp x0, 0; b.gt t_leaf; ret")                             //
        FUNCTION(t_data, "adr x0, 1f; ldr w0, [x0]; ret; 1: .word 0xd65f03c0"));
#else
__asm__(".text\n"                                                                 //
        FUNCTION(t_empty, "ret")                                                  //
        FUNCTION(t_spins, "dec %rdi; jnz t_spins; ret")                           //
        FUNCTION(t_locked, "lock incq (%rdi); jz 1f; lock; 1: incq (%rdi); ret")  //
        FUNCTION(t_maybe, "test %rdi, %rdi; jg t_leaf; ret")                      //
        FUNCTION(t_data, "jmp 1f; .byte 0xc3, 0xe8; 1: nop; nop; nop; nop; ret"));
#endif

KEPT void* t_thread(void* calls) {
  t_work((long)calls);
  pthread_exit(NULL);
}

KEPT void t_handler(int signal) {
  t_work(signal > 0);
  sum++;
}

// The handler's stack lies above those of the calls that it interrupts.
KEPT void t_raises(void) {
  raise(SIGUSR1);
  t_leaf();
  sum++;
}

KEPT void t_forks(void) {
  const pid_t child = fork();
  t_work(child == 0 ? 7 : 1);
  if (child == 0) _exit(0);
  int status = 1;
  waitpid(child, &status, 0);
  if (status != 0) abort();
}

static ucontext_t scheduler, fiber;

KEPT void t_yield(void) {
  swapcontext(&fiber, &scheduler);
  t_leaf();
  sum++;
}

KEPT void t_resume(void) {
  swapcontext(&scheduler, &fiber);
  sum++;
}

static void run_fiber(void) {
  for (;;) t_yield();
}

int main(int count, char** words) {
  const char* mode = words[1];
  char stack[65536];
  if (strcmp(mode, "threads") == 0) {
    pthread_t threads[4];
    for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, t_thread, (void*)(100 * (i + 1)));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  } else if (strcmp(mode, "awkward") == 0) {
    t_empty();
    t_spins(5);
    t_spins(1);
    t_locked(&sum);
    t_maybe(0);
    t_maybe(1);
    t_leaf();
    t_data();
  } else if (strcmp(mode, "altstack") == 0) {
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = t_handler, .sa_flags = SA_ONSTACK}, NULL);
    t_raises();
  } else if (strcmp(mode, "fibers") == 0) {
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&fiber, run_fiber, 0);
    for (int i = 0; i < 10; i++) t_resume();
  } else if (strcmp(mode, "fork") == 0) {
    t_forks();
  } else if (strcmp(mode, "dlopen") == 0) {
    ((void (*)(long))dlsym(dlopen(words[2], RTLD_NOW), "t_work"))(3);
  } else if (strcmp(mode, "serve") == 0) {
    for (long calls; puts("ready"), fflush(stdout), scanf("%ld", &calls) == 1;) t_work(calls);
  } else {
    t_work(atol(mode));
    return count > 2 ? atoi(words[2]) : 0;
  }
}
#endif
