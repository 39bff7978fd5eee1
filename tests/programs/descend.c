// descend DEPTH MILLISECONDS [everywhere]: spends that much CPU time in
// main > descend (DEPTH times) > spin, or with "everywhere" at every depth in turn.
#include <stdlib.h>
#include <time.h>

static int everywhere;

__attribute__((noipa)) void spin(void) {
  for (volatile int i = 0; i < (everywhere ? 20000 : 1000000); ++i) {
  }
}

__attribute__((noipa)) int descend(int depth) {
  volatile char frame[200];
  frame[0] = (char)depth;
  if (everywhere || depth == 1) spin();
  return (depth > 1 ? descend(depth - 1) : 0) + frame[0];
}

int main(int argc, char** argv) {
  everywhere = argc > 3;
  const clock_t end = clock() + atol(argv[2]) * (CLOCKS_PER_SEC / 1000);
  while (clock() < end) descend(atoi(argv[1]));
  return 0;
}
