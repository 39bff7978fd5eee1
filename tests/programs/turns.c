// turns SECONDS FIRST SECOND: loads two builds of plugin.c in turn, each for a fraction of a millisecond, and
// has them call `in_first` or `in_second`. It prints the pages at which it has found them.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "spin.h"

NOINLINE void in_first(void) {
  for (volatile int round = 0; round < 50000;) round = round + 1;
}

NOINLINE void in_second(void) {
  for (volatile int round = 0; round < 60000;) round = round + 1;
}

int main(int argc, char** argv) {
  for (int turn = 0; argc == 4 && cpu_seconds() < atof(argv[1]); ++turn) {
    void* library = dlopen(argv[2 + turn % 2], RTLD_NOW);
    void (*enter)(void (*)(void)) = dlsym(library, "enter");
    if (turn < 2) printf("%lx\n", (unsigned long)enter >> 12);
    enter(turn % 2 ? in_second : in_first);
    dlclose(library);
  }
  return 0;
}
