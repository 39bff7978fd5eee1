// undisturbed SECONDS SCENE...: plays each scene for that long. It prints "ready", and then "SCENE ROUNDS"
// after each. At the first thing that would not have happened without a tracer, it says what and exits
// with 1.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define EXPECT(holds) \
  if (!(holds)) printf("line %d, errno %d: %s\n", __LINE__, errno, #holds), fflush(stdout), _exit(1)

enum { kSize = 2 << 20 };

static double end;
static long rounds;
static char sent[kSize], received[kSize];
static int ends[2];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int goes_on(void) { return ++rounds == 1 || now() < end; }

static NOINLINE void work(double seconds) {
  for (const double until = cpu_seconds() + seconds; cpu_seconds() < until;) continue;
}

// Each of these fails with EINTR after a stop.
static void timeouts(void) {
  const struct timespec moment = {0, 30000};
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR2);
  const int semaphore = semget(IPC_PRIVATE, 1, 0600);
  aio_context_t context = 0;
  const int has_aio = syscall(SYS_io_setup, 1, &context) == 0;
  prctl(PR_SET_TIMERSLACK, 1);
  for (struct io_event event; goes_on();) {
    work(30e-6);
    EXPECT(sigtimedwait(&wanted, NULL, &moment) == -1 && errno == EAGAIN);
    work(30e-6);
    EXPECT(semaphore < 0 ||
           (semtimedop(semaphore, &(struct sembuf){0, -1, 0}, 1, &moment) && errno == EAGAIN));
    work(30e-6);
    EXPECT(!has_aio || syscall(SYS_io_getevents, context, 1, 1, &event, &moment) == 0);
  }
  semctl(semaphore, 0, IPC_RMID);
}

static void* echo(void* unused) {
  for (char byte; recv(ends[1], &byte, 1, 0) == 1; send(ends[1], &byte, 1, 0)) work(30e-6);
  return unused;
}

static void sockets(void) {
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){100, 0}, sizeof(struct timeval));
  const int poller = epoll_create1(0);
  struct epoll_event event = {EPOLLIN, {0}};
  epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event);
  pthread_t partner;
  pthread_create(&partner, NULL, echo, NULL);
  for (char byte = 0; goes_on();) {
    work(30e-6);
    send(ends[0], &byte, 1, 0);
    EXPECT(rounds % 2 == 0 || epoll_wait(poller, &event, 1, 100000) == 1);
    EXPECT(recv(ends[0], &byte, 1, 0) == 1);
  }
  close(ends[0]);
  pthread_join(partner, NULL);
}

// These return a part after a stop.
static void devices(void) {
  const int zeros = open("/dev/zero", O_RDONLY);
  const struct iovec parts[] = {{received, 1000}, {received, 0}, {received + 1000, kSize - 1000}};
  while (goes_on()) {
    memset(received, 1, kSize);
    EXPECT((rounds % 2 ? read(zeros, received, kSize) : readv(zeros, parts, 3)) == kSize);
    EXPECT(memchr(received, 1, kSize) == NULL);
    EXPECT(getrandom(received, kSize / 16, 0) == kSize / 16);
  }
}

static void* receive_all(void* is_socket) {
  struct iovec parts[] = {{received, 1000}, {received + 1000, kSize - 1000}};
  for (long round = 0, got = 0;; ++round) {
    memset(received, 0, kSize);
    if (is_socket && round % 2)
      got = recv(ends[0], received, kSize, MSG_WAITALL);
    else if (is_socket)
      got = recvmsg(ends[0], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_WAITALL);
    else
      for (long part = got = 0; got < kSize && (part = read(ends[0], received + got, kSize - got)) > 0;)
        got += part;
    if (got == 0) return NULL;
    EXPECT(got == kSize && memcmp(sent, received, kSize) == 0);
  }
}

static void transfer(int is_socket) {
  for (unsigned index = 0; index < kSize; ++index) sent[index] = (char)(index * 2654435761U >> 24);
  EXPECT((is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) == 0);
  const int file = memfd_create("sent", 0);
  EXPECT(write(file, sent, kSize) == kSize);
  pthread_t partner;
  pthread_create(&partner, NULL, receive_all, is_socket ? sent : NULL);
  struct iovec parts[] = {
      {sent, 1000}, {sent + 1000, kSize / 2}, {sent + 1000 + kSize / 2, kSize / 2 - 1000}};
  while (goes_on()) {
    const long way = rounds % (is_socket ? 5 : 2);
    if (way == 0) EXPECT(write(ends[1], sent, kSize) == kSize);
    if (way == 1) EXPECT(writev(ends[1], parts, 3) == kSize);
    if (way == 2) EXPECT(send(ends[1], sent, kSize, MSG_NOSIGNAL) == kSize);
    if (way == 3) EXPECT(sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0) == kSize);
    if (way == 4) EXPECT(sendfile(ends[1], file, &(off_t){0}, kSize) == kSize);
  }
  close(ends[1]);
  pthread_join(partner, NULL);
}

static void pipes(void) { transfer(0); }
static void streams(void) { transfer(1); }

static volatile long handled;

static void in_order(int number, siginfo_t* info, void* context) {
  EXPECT(number == SIGRTMIN && context && info->si_code == SI_QUEUE && info->si_value.sival_int == handled);
  handled = handled + 1;
}

static void* send_signals(void* receiver) {
  while (goes_on()) {
    EXPECT(pthread_sigqueue(*(pthread_t*)receiver, SIGRTMIN, (union sigval){(int)rounds - 1}) == 0);
    pthread_kill(*(pthread_t*)receiver, SIGWINCH);
    if (rounds % 16 == 0) usleep(50);
  }
  return NULL;
}

// Every signal arrives once, with its sender's value.
static void signals(void) {
  sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = in_order, .sa_flags = SA_SIGINFO}, NULL);
  pthread_t self = pthread_self();
  pthread_t sender;
  pthread_create(&sender, NULL, send_signals, &self);
  while (pthread_tryjoin_np(sender, NULL) != 0) work(1e-4);
  EXPECT(handled == rounds - 1);
}

static void count(int number) { handled = handled + (number != 0); }

// A signal that is to interrupt a call still does.
static void alarms(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL);
  sigset_t alarm, none;
  sigemptyset(&none);
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  sigprocmask(SIG_BLOCK, &alarm, NULL);
  const int poller = epoll_create1(0);
  handled = 0;
  for (struct epoll_event event; goes_on();) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 60}}, NULL);
    work(30e-6);
    EXPECT(epoll_pwait(poller, &event, 1, 20000, &none) == -1 && errno == EINTR && handled == rounds);
  }
}

static void await_news(pid_t child, int options, int code, int status) {
  sigset_t news;
  sigemptyset(&news);
  sigaddset(&news, SIGCHLD);
  siginfo_t info;
  EXPECT(sigwaitinfo(&news, &info) == SIGCHLD && info.si_pid == child && info.si_code == code);
  EXPECT(waitid(P_PID, child, &info, options) == 0 && info.si_code == code && info.si_status == status);
}

// A parent hears of each stop, continuation and exit once, and of nothing else.
static void jobs(void) {
  sigset_t news;
  sigemptyset(&news);
  sigaddset(&news, SIGCHLD);
  sigprocmask(SIG_BLOCK, &news, NULL);
  volatile long* steps = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  while (goes_on()) {
    steps[1] = 0;
    const pid_t child = fork();
    if (child == 0) {
      for (work(6e-3); steps[1] == 0;) steps[0] = steps[0] + 1;
      _exit(7);
    }
    for (const long before = steps[0]; steps[0] == before;) usleep(500);
    for (int turn = 0; turn < 8; ++turn) {
      kill(child, SIGSTOP);
      await_news(child, WSTOPPED | WEXITED, CLD_STOPPED, SIGSTOP);
      const long stopped_at = steps[0];
      usleep(500);
      EXPECT(steps[0] == stopped_at);
      kill(child, SIGCONT);
      await_news(child, WCONTINUED | WSTOPPED | WEXITED, CLD_CONTINUED, SIGCONT);
      usleep(500);
    }
    if (rounds % 2)
      steps[1] = 1;
    else
      kill(child, SIGTERM);
    await_news(child, WSTOPPED | WEXITED, rounds % 2 ? CLD_EXITED : CLD_KILLED, rounds % 2 ? 7 : SIGTERM);
  }
}

static void in_children(void (*act)(void)) {
  for (int status = 0; goes_on();) {
    if (fork() == 0) act();
    EXPECT(wait(&status) > 0 && status == 0);
  }
}

// ./privileged is a set-user-id copy of this program. Copying many arguments makes the exec long.
static void exec_privileged(void) {
  static char* words[8000] = {"privileged"};
  for (int index = 1; index < 7999; ++index) words[index] = "an argument";
  work(6e-3);
  execve("./privileged", words, (char*[]){"PLACE=here", NULL});
  _exit(2);
}

static void ask_to_be_traced(void) {
  work(2e-3);
  _exit(syscall(SYS_ptrace, PTRACE_TRACEME, 0, 0, 0) != 0);
}

static void privileges(void) { in_children(exec_privileged); }
static void traced(void) { in_children(ask_to_be_traced); }

#define PLAY(scene) \
  if (strcmp(argv[index], #scene) == 0) scene()

int main(int argc, char** argv) {
  if (strcmp(argv[0], "privileged") == 0) return geteuid() == getuid() || argc != 7999 || !getenv("PLACE");
  setlinebuf(stdout);
  puts("ready");
  for (int index = 2; index < argc; ++index) {
    end = now() + atof(argv[1]);
    rounds = 0;
    PLAY(timeouts);
    PLAY(sockets);
    PLAY(devices);
    PLAY(pipes);
    PLAY(streams);
    PLAY(signals);
    PLAY(alarms);
    PLAY(jobs);
    PLAY(privileges);
    PLAY(traced);
    EXPECT(rounds > 1);
    printf("%s %ld\n", argv[index], rounds - 1);
  }
  return 0;
}
