#include "stepped.h"

struct Guard {
  ~Guard() { touch(this); }
};

static NOINLINE void thrower(int depth) {
  touch(alloca(sink + 8));
  if (depth == 0) throw 7;
  thrower(depth - 1);
  AFTER_CALL();
}

static NOINLINE void cleans_up() {
  Guard guard;
  thrower(1);
}

int main() {
  exercise();
  try {
    cleans_up();
  } catch (int) {
    never_returns();
  }
  return 1;
}
