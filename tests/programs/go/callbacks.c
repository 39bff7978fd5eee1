// The C half of callbacks.go.
#include <pthread.h>

void goMiddle(void);
void goInner(void);

static volatile int c_sink;

void c_spin(void) {
  for (int i = 0; i < 1000000; ++i) c_sink = i;
}

void c_inner(void) {
  goInner();
  c_sink = 1;
}

__attribute__((noinline)) void c_outer(void) {
  goMiddle();
  c_sink = 2;
}

static void* c_thread(void* unused) {
  c_outer();
  return unused;
}

void c_start_thread(void) {
  pthread_t thread;
  pthread_create(&thread, 0, c_thread, 0);
  pthread_join(thread, 0);
}
