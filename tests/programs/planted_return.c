// Prints whether the return address of a function that can end in a tail call has been replaced.
// With an argument, it stays in that function for a while, to be sampled.
#include <stdio.h>
#include <time.h>

extern char etext;

__attribute__((noipa)) long elsewhere(long number) { return number * 3; }

__attribute__((noipa)) long sometimes_jumps(long number, int stays) {
  if (number < 0) return elsewhere(number);
  while (stays && clock() < CLOCKS_PER_SEC / 10)
    for (volatile int i = 0; i < 100000; i++) continue;
  puts((char*)__builtin_return_address(0) < &etext ? "own" : "planted");
  return number + 1;
}

int main(int count, char** arguments) {
  (void)arguments;
  return sometimes_jumps(-1, 0) + sometimes_jumps(6, count > 1) != 4;
}
