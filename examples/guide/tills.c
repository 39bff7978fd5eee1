// Four tills that are slow although they use almost no CPU. The guide finds out why.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

// Keeps these small functions apart, as those of a larger program would be.
#define SEPARATE __attribute__((noinline))

enum { kTills = 4, kSalesAtEachTill = 25 };
static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static int sales;

// Stands for a request over the network.
SEPARATE static int ask_bank(void) { return usleep(10000) == 0; }

SEPARATE static void book_sale(void) {
  pthread_mutex_lock(&ledger_lock);
  if (ask_bank()) ++sales;
  pthread_mutex_unlock(&ledger_lock);
}

static void* run_till(void* unused) {
  for (int sale = 0; sale < kSalesAtEachTill; ++sale) {
    book_sale();
    usleep(100);  // The next customer steps up.
  }
  return unused;
}

int main(void) {
  pthread_t tills[kTills];
  for (int till = 0; till < kTills; ++till) pthread_create(&tills[till], NULL, run_till, NULL);
  for (int till = 0; till < kTills; ++till) pthread_join(tills[till], NULL);
  printf("%d sales\n", sales);
  return 0;
}
