// unwind_self DEPTH: copies its own registers and stack at the bottom of a recursion, and unwinds the copy
// once the recursion has returned.
#include <pthread.h>
#include <ucontext.h>

#include <iostream>
#include <optional>

#include "own_process.h"

namespace {

std::optional<rootward::StackCopy> copy;

std::uint64_t end_of_stack() {
  pthread_attr_t attributes;
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<std::uint64_t>(lowest) + size;
}

}  // namespace

[[gnu::noipa]] void copy_stack() {
  ucontext_t context;
  getcontext(&context);
  // Its pc is the return address. A step back lies within the call.
  const mcontext_t& saved = context.uc_mcontext;
#if defined(__x86_64__)
  const std::uint64_t sp = saved.gregs[REG_RSP];
  copy.emplace(rootward::Arch::x86_64, saved.gregs[REG_RIP] - 1, sp);
  copy->set_register(3, saved.gregs[REG_RBX]);
  copy->set_register(6, saved.gregs[REG_RBP]);
#else
  const std::uint64_t sp = saved.sp;
  copy.emplace(rootward::Arch::aarch64, saved.pc - 4, sp);
  for (unsigned number = 19; number <= 30; ++number) copy->set_register(number, saved.regs[number]);
#endif
  copy->add_memory(sp, reinterpret_cast<const void*>(sp), end_of_stack() - sp);
}

[[gnu::noipa]] int descend(int depth) {
  volatile int kept = depth;
  if (depth > 1) return descend(depth - 1) + kept;
  copy_stack();
  return kept;
}

int main(int argc, char** argv) {
  descend(argc > 1 ? std::atoi(argv[1]) : 3);

  rootward::Process process = own_process();
  const rootward::Stack stack = process.unwind(*copy);
  for (const rootward::Frame& frame : stack.frames())
    std::cout << frame.function() << '\t' << frame.file() << ':' << frame.line() << '\n';
  std::cout << stack.ending() << ": " << stack.explanation() << '\n';
}
