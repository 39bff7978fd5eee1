// overload SCENE ARGUMENT...: programs that are hard on a recorder. Each prints "ready" first, and at
// the end the CPU time of itself and its children.
//
//   threads N           N threads, all alive at once
//   processes N         N short processes, one after the other
//   plugins N A B       loads the libraries A and B in turn, N times, and calls through each
//   turnover            threads that start and exit all the time, until standard input ends
//   overflow            recurses until the stack's limit, and spins in the handler of the fault
//   steady              spins until standard input ends
//   interrupted N       spins on a large frame; prints how long interrupts ran past N microseconds
#define _GNU_SOURCE
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static pthread_barrier_t all_started;

static int input_has_ended(void) {
  struct pollfd input = {STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, 0) != 0;
}

static void finish(void) {
  double total = 0;
  for (int who = RUSAGE_CHILDREN; who <= RUSAGE_SELF; ++who) {
    struct rusage used;
    getrusage(who, &used);
    total += (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
             (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
  }
  printf("cpu %f\n", total);
  exit(0);
}

static NOINLINE void* one_of_many(void* unused) {
  pthread_barrier_wait(&all_started);
  spin(0.001);
  return unused;
}

static void threads(int count) {
  pthread_t* all = calloc(count, sizeof *all);
  pthread_barrier_init(&all_started, NULL, count);
  for (int i = 0; i < count; ++i)
    if (pthread_create(&all[i], NULL, one_of_many, NULL) != 0) exit(1);
  for (int i = 0; i < count; ++i) pthread_join(all[i], NULL);
  free(all);
}

static NOINLINE void short_process(void) {
  spin(0.0001);
  AFTER_CALL();
}

static void processes(int count, char* self) {
  char* words[] = {self, "short", NULL};
  for (pid_t child = 0; count-- > 0; waitpid(child, NULL, 0))
    if (posix_spawn(&child, self, NULL, NULL, words, environ) != 0) exit(1);
}

static NOINLINE void called_by_a(void) {
  for (int i = 0; i < 50000; ++i) __asm__ volatile("nop");
}

static NOINLINE void called_by_b(void) {
  for (int i = 0; i < 50000; ++i) __asm__ volatile("nop; nop");
}

// Each library is loaded where the other has just been.
static NOINLINE void plugins(int count, char** paths) {
  for (int i = 0; i < count; ++i) {
    void* library = dlopen(paths[i % 2], RTLD_NOW);
    if (library == NULL) exit(1);
    ((void (*)(void (*)(void)))dlsym(library, "enter"))(i % 2 ? called_by_b : called_by_a);
    dlclose(library);
  }
}

static NOINLINE void* passing(void* unused) {
  spin(0.0002);
  return unused;
}

static void* replace_threads(void* unused) {
  for (pthread_t thread; !input_has_ended(); usleep(2000))
    if (pthread_create(&thread, NULL, passing, NULL) == 0) pthread_join(thread, NULL);
  return unused;
}

static void turnover(void) {
  pthread_t all[32];
  for (int i = 0; i < 32; ++i) pthread_create(&all[i], NULL, replace_threads, NULL);
  for (int i = 0; i < 32; ++i) pthread_join(all[i], NULL);
}

static NOINLINE void on_overflow(int number) {
  spin(number * 0.03);
  finish();
}

static volatile int keeps_going = 1;

static NOINLINE void endless_descent(void) {
  volatile char room[240];
  room[0] = 0;
  if (keeps_going) endless_descent();
  room[1] = room[0];
}

static void overflow(void) {
  static char room[1 << 17];
  const stack_t other = {.ss_sp = room, .ss_size = sizeof room};
  const struct sigaction action = {.sa_handler = on_overflow, .sa_flags = SA_ONSTACK};
  sigaltstack(&other, NULL);
  sigaction(SIGSEGV, &action, NULL);
  endless_descent();
}

static NOINLINE void steady(void) {
  while (!input_has_ended()) spin(0.01);
}

static NOINLINE void interrupted(double period) {
  volatile char room[22400];
  for (size_t i = 0; i < sizeof room; ++i) room[i] = 0;
  double overrun = 0;
  for (double last = cpu_seconds(), now = 0; (now = cpu_seconds()) < 0.5; last = now)
    if (now - last > period) overrun += now - last - period;
  printf("overrun %f\n", overrun);
}

int main(int argc, char** argv) {
  const char* scene = argv[1];
  const int count = argc > 2 ? atoi(argv[2]) : 0;
  if (strcmp(scene, "short") == 0) {
    short_process();
    return 0;
  }
  puts("ready");
  fflush(stdout);
  if (strcmp(scene, "threads") == 0) threads(count);
  if (strcmp(scene, "processes") == 0) processes(count, argv[0]);
  if (strcmp(scene, "plugins") == 0) plugins(count, argv + 3);
  if (strcmp(scene, "turnover") == 0) turnover();
  if (strcmp(scene, "overflow") == 0) overflow();
  if (strcmp(scene, "steady") == 0) steady();
  if (strcmp(scene, "interrupted") == 0) interrupted(count / 1e6);
  finish();
}
