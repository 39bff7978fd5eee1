// What the single-stepped programs share: frames of every shape, libc, and signals.
#pragma once

#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spin.h"

static volatile long sink;

static NOINLINE long frameless_leaf(long x) { return x * 3 + sink; }

static NOINLINE void touch(void* memory) { __asm__ volatile("" : : "r"(memory) : "memory"); }

static NOINLINE long with_alloca(long size) {
  touch(alloca(size));
  return frameless_leaf(size) + 1;
}

// Arguments on the stack, a realigned frame and alloca together make gcc describe the frame by expressions.
static NOINLINE long realigned(long a, long b, long c, long d, long e, long f, long g) {
  char aligned[64] __attribute__((aligned(64)));
  touch(aligned);
  touch(alloca(a + sink));
  return with_alloca(b + c + d + e + f + g) + 1;
}

static NOINLINE long tail_call(long x) { return with_alloca(x + 1); }

static NOINLINE long recurse(long depth) {
  if (depth == 0) return tail_call(sink + 16);
  const long below = recurse(depth - 1);
  AFTER_CALL();
  return below + depth;
}

// Assembly with no unwind tables and no frame pointer, which calls back.
void bare_assembly(long (*callback)(long)) __asm__("bare_assembly");
#ifdef __aarch64__
__asm__(
    ".pushsection .text\n.type bare_assembly, %function\n"
    "bare_assembly: sub sp, sp, 48; stp x19, x30, [sp, 8]; str x29, [sp, 32]; mov w19, 2; mov x29, x0\n"
    "1: mov x0, 8; blr x29; subs w19, w19, 1; b.ne 1b\n"
    "ldp x19, x30, [sp, 8]; ldr x29, [sp, 32]; add sp, sp, 48; ret\n"
    ".size bare_assembly, . - bare_assembly\n.popsection");
#else
__asm__(
    ".pushsection .text\n.type bare_assembly, @function\n"
    "bare_assembly: push %rbx; push %rbp; sub $24, %rsp; mov $2, %ebx; mov %rdi, %rbp\n"
    "1: mov $8, %edi; call *%rbp; dec %ebx; jnz 1b\n"
    "add $24, %rsp; pop %rbp; pop %rbx; ret\n"
    ".size bare_assembly, . - bare_assembly\n.popsection");
#endif

static int by_value(const void* a, const void* b) {
  return (int)(*(const long*)a - *(const long*)b + frameless_leaf(0));
}

static void on_signal(int number) { sink = with_alloca(number) & 0; }

static NOINLINE void install_handlers(void) {
  static char signal_stack[32768];
  const stack_t stack = {signal_stack, 0, sizeof signal_stack};
  stack_t old_stack;
  sigaltstack(&stack, &old_stack);
  struct sigaction action;
  struct sigaction old;
  memset(&action, 0, sizeof action);
  action.sa_handler = on_signal;
  sigaction(SIGUSR2, &action, &old);
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, &old);
}

static NOINLINE void exercise(void) {
  install_handlers();
  long values[] = {5, 3, 9, 1, recurse(5), realigned(sink + 8, sink, sink, sink, sink, sink, sink + 1)};
  qsort(values, sizeof values / sizeof *values, sizeof *values, by_value);
  bare_assembly(with_alloca);
  char text[64];
  snprintf(text, sizeof text, "%ld %f", values[0], cpu_seconds());
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  raise(SIGUSR1);
  AFTER_CALL();
}

// Its call is its last instruction.
static NOINLINE __attribute__((noreturn)) void never_returns(void) { exit(0); }
