// Programs whose shares of time are known by construction. Each prints what a test needs as NAME SECONDS.
//
//   shares threads|processes COUNT MICROSECONDS   as much time in `in_parent` as in brief `in_task`s
//   shares loop NANOSECONDS SECONDS               half of each round in `tick`, and half in `tock`
//   shares crowd THREADS DEPTH SECONDS            all threads in `early`, and then in `late`
//   shares kernel SECONDS                         half of the time in `in_user_space`, and half in the kernel
//   shares rally DEPTH ROUNDS                     two threads wake each other, and one sometimes dozes
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static long read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

static long now(void) { return read_clock(CLOCK_MONOTONIC); }
static long used(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }
static void say(const char* name, long nanoseconds) { printf("%s %.6f\n", name, (double)nanoseconds / 1e9); }

static inline __attribute__((always_inline)) void churn(int rounds) {
  for (volatile int round = 0; round < rounds;) round = round + 1;
}

static inline __attribute__((always_inline)) void use(long nanoseconds) {
  for (const long end = used() + nanoseconds; used() < end;) churn(2000);
}

static long task_length;

KEEP static void in_parent(void) { use(task_length); }

KEEP static void* in_task(void* unused) {
  use(task_length);
  return unused;
}

static void brief_tasks(int as_threads, int count) {
  for (int made = 0; made < count; made++) {
    in_parent();
    pthread_t thread;
    if (as_threads) {
      pthread_create(&thread, NULL, in_task, NULL);
      pthread_join(thread, NULL);
    } else if (fork() == 0) {
      _exit(in_task(NULL) != NULL);
    } else {
      wait(NULL);
    }
  }
}

KEEP static void tick(long until) {
  while (now() < until) continue;
}

KEEP static void tock(long until) {
  while (now() < until) continue;
}

static void loop(long round, long length) {
  for (long start = now(), count = 0; ++count % 256 != 0 || used() < length; start += round) {
    tick(start + round / 2);
    tock(start + round);
  }
}

KEEP static void descend(long depth, void (*then)(long), long argument) {
  volatile char room[96];
  room[0] = 0;
  if (depth > 0)
    descend(depth - 1, then, argument);
  else
    then(argument);
  room[1] = room[0];
}

static long depth, middle, end;
static _Atomic long sums[3];
static pthread_barrier_t gate;

KEEP static void early(void) {
  while (now() < middle) churn(20000);
}

KEEP static void late(void) {
  while (now() < end) churn(20000);
}

static void both_halves(long unused) {
  const long start = used();
  early();
  const long halfway = used();
  late();
  sums[0] += halfway - start + unused;
  sums[1] += used() - halfway;
}

static void* one_of_the_crowd(void* unused) {
  pthread_barrier_wait(&gate);
  descend(depth, both_halves, 0);
  return unused;
}

static void crowd(int count, long length) {
  pthread_t* threads = calloc(count, sizeof *threads);
  pthread_barrier_init(&gate, NULL, count + 1);
  for (int index = 0; index < count; index++) pthread_create(threads + index, NULL, one_of_the_crowd, NULL);
  middle = now() + length / 2;
  end = middle + length / 2;
  pthread_barrier_wait(&gate);
  for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
  free(threads);
  say("early", sums[0]);
  say("late", sums[1]);
}

KEEP static void in_user_space(void) { churn(1000000); }

static void half_in_kernel(long length) {
  static char zeros[1 << 20];
  const int source = open("/dev/zero", O_RDONLY);
  long in_kernel = 0;
  while (used() < length) {
    in_user_space();
    const long start = used();
    while (2 * (in_kernel + used() - start) < used() && read(source, zeros, sizeof zeros) > 0) continue;
    in_kernel += used() - start;
  }
}

static int courts[2][2];
static long rounds;

KEEP static void doze(void) {
  const long start = now();
  usleep(80000);
  sums[1] += now() - start;
}

KEEP static void await_ball(long side) {
  char ball = 0;
  if (read(courts[side][0], &ball, 1) != 1) abort();
}

static void play(long side) {
  for (long round = 0; round < rounds; round++) {
    if (side == 1 || round > 0) await_ball(side);
    churn(3000);
    if (side == 0 && round % (rounds / 4) == rounds / 8) doze();
    if (write(courts[1 - side][1], "", 1) != 1) abort();
  }
}

static void* player(void* side) {
  pthread_setname_np(pthread_self(), "player");
  const long start = now();
  descend(depth, play, (long)side);
  sums[0] += now() - start;
  return NULL;
}

static void rally(void) {
  pthread_t players[2];
  if (pipe(courts[0]) != 0 || pipe(courts[1]) != 0) abort();
  for (long side = 0; side < 2; side++) pthread_create(players + side, NULL, player, (void*)side);
  for (long side = 0; side < 2; side++) pthread_join(players[side], NULL);
  say("lives", sums[0]);
  say("dozing", sums[1]);
}

static long cpu_time(int whose) {
  struct rusage usage;
  getrusage(whose, &usage);
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000L +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

int main(int count, char** words) {
  double numbers[3] = {0};
  for (int index = 2; index < count && index < 5; index++) numbers[index - 2] = atof(words[index]);
  const char* mode = words[1];
  if (strcmp(mode, "loop") == 0) {
    loop((long)numbers[0], (long)(numbers[1] * 1e9));
  } else if (strcmp(mode, "crowd") == 0) {
    depth = (long)numbers[1];
    crowd((int)numbers[0], (long)(numbers[2] * 1e9));
  } else if (strcmp(mode, "kernel") == 0) {
    half_in_kernel((long)(numbers[0] * 1e9));
  } else if (strcmp(mode, "rally") == 0) {
    depth = (long)numbers[0];
    rounds = (long)numbers[1];
    rally();
  } else {
    task_length = (long)numbers[1] * 1000;
    brief_tasks(strcmp(mode, "threads") == 0, (int)numbers[0]);
  }
  say("cpu", cpu_time(RUSAGE_SELF) + cpu_time(RUSAGE_CHILDREN));
  return 0;
}
