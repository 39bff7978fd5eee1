// The C side of stacks.ml.
#include <caml/callback.h>
#include <caml/threads.h>
#include <time.h>

value through_c(value function) { return caml_callback(function, Val_unit) + 2; }

static __attribute__((noinline)) long c_work(long turns) {
  for (volatile long turn = 0; turn < turns; turn++) {
  }
  return turns;
}

value c_spin(value unit) { return Val_long(c_work(40000000) + unit); }

// Keeps a value in each register that calls preserve, one of which had OCaml's stack pointer.
value c_spin_noalloc(value unit) {
  volatile long turns = 7000000;
  const long a = c_work(turns), b = c_work(turns), c = c_work(turns), d = c_work(turns), e = c_work(turns);
  __asm__ volatile("" ::
                       : "memory"
#ifdef __x86_64__
                         ,
                         "rbx", "r12", "r13", "r14", "r15"
#endif
  );
  return Val_long(a + b + c + d + e + unit);
}

// With as large a buffer as the functions of Unix have.
value c_sleep(value unit) {
  volatile char buffer[65536];
  buffer[0] = 0;
  caml_release_runtime_system();
  nanosleep(&(struct timespec){0, 100000000}, 0);
  caml_acquire_runtime_system();
  return unit + buffer[0];
}
