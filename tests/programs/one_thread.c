// Spins in a second thread.
#include <pthread.h>

#include "spin.h"

NOINLINE void* thread_main(void* unused) {
  spin(0.2);
  AFTER_CALL();
  return unused;
}

int main(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, thread_main, NULL) || pthread_join(thread, NULL);
}
