// The C side of stacks.ml.
#include <caml/callback.h>
#include <caml/threads.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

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

// Gives the words that link the fibers each other's values, in ever new ways, and never returns to OCaml.
value c_damage(value unit) {
  void **slots[64], *values[64];
  int count = 0;
  for (int word = 0; word < 3; word++) slots[count++] = (void**)Caml_state->c_stack + word;
  slots[count++] = (void**)&Caml_state->current_stack;
  for (void** fiber = (void**)Caml_state->current_stack; fiber && count < 60; fiber = *slots[count - 1]) {
    slots[count++] = fiber;
    slots[count++] = fiber + 2;
    slots[count++] = (void**)fiber[2] + 3;
  }
  for (int index = 0; index < count; index++) values[index] = *slots[index];
  for (int round = 0; round < 500; round++) {
    for (int index = 0; index < count; index++) *slots[index] = values[rand() % 8 ? index : rand() % count];
    c_work(1000000);
  }
  _exit(Int_val(unit));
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
