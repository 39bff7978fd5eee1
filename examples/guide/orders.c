// Bills some made-up orders, more slowly than it should. The guide finds out why.
//
//   orders [THOUSANDS_OF_ORDERS]
//
// -DBISECT builds it with the cure.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Keeps these small functions apart, as those of a larger program would be.
#define SEPARATE __attribute__((noinline))

enum { kCustomers = 20000 };
static int customer_ids[kCustomers];  // In ascending order.

SEPARATE static int find_customer(int id) {
#ifdef BISECT
  int at = 0;
  for (int step = 1 << 14; step > 0; step /= 2)
    if (at + step < kCustomers && customer_ids[at + step] <= id) at += step;
#else
  int at = 0;
  while (customer_ids[at] != id) ++at;
#endif
  return at;
}

SEPARATE static unsigned checksum(unsigned value) {
  for (int round = 0; round < 500; ++round) value = (value ^ value >> 15) * 2654435761U + 1;
  return value;
}

SEPARATE static int read_tax_rate(void) {
  const int file = open("tax.conf", O_RDONLY);
  if (file < 0) return 20;
  char text[8] = "";
  const int rate = read(file, text, sizeof text - 1) > 0 ? atoi(text) : 20;
  close(file);
  return rate;
}

SEPARATE static unsigned bill_order(int order, int tax_rate) {
  const int customer = find_customer(order % kCustomers * 7919 % kCustomers * 3);
  return checksum(customer) % 100 * (100 + tax_rate);
}

SEPARATE static unsigned long bill_batch(int first) {
  const int tax_rate = read_tax_rate();
  unsigned long cents = 0;
  for (int order = first; order < first + 1000; ++order) cents += bill_order(order, tax_rate);
  return cents;
}

int main(int argc, char** argv) {
  const int batches = argc > 1 ? atoi(argv[1]) : 200;
  for (int at = 0; at < kCustomers; ++at) customer_ids[at] = at * 3;
  unsigned long cents = 0;
  for (int batch = 0; batch < batches; ++batch) cents += bill_batch(batch * 1000);
  printf("billed %lu cents\n", cents);
  return 0;
}
