// Unwinding a copy of a thread's stack, from any process or machine.
#pragma once

#include <rootward/stack.h>

namespace rootward::v1 {

enum class Arch : std::uint8_t { x86_64, aarch64 };

// A thread's registers and memory at one instant.
class ROOTWARD_API StackCopy {
 public:
  // `pc` is the instruction that was about to run.
  StackCopy(Arch arch, std::uint64_t pc, std::uint64_t stack_pointer);

  // A general register, by its DWARF number. Give all that you have, and at least the frame pointer
  // (x86-64: 6, aarch64: 29) and aarch64's link register (30).
  void set_register(unsigned number, std::uint64_t value);

  // Copies the bytes. Leave out what could not be read: zeros in its place may lead the walk astray.
  void add_memory(std::uint64_t address, const void* bytes, std::size_t size);

  StackCopy(StackCopy&&) noexcept;
  StackCopy& operator=(StackCopy&&) noexcept;
  ~StackCopy();

 private:
  friend detail::Access;
  struct State;
  std::unique_ptr<State> state_;
};

// The code that a process has mapped. It keeps the rules and names that it has looked up, so use one for
// all of a process's stacks.
class ROOTWARD_API Process {
 public:
  explicit Process(const Options& options = {});

  // An executable mapping, as in /proc/PID/maps. It replaces whatever it overlaps. An empty `path` is
  // anonymous memory. With a build id, in hex, no other build of the file is used; "[vdso]" needs one.
  void map(std::uint64_t start, std::uint64_t size, std::uint64_t file_offset, const std::string& path,
           const std::string& build_id = {});

  // Tells CallReplay of a function that no mapped file describes. It replaces whatever it overlaps.
  void add_function(std::uint64_t start, std::uint64_t size, const std::string& name);

  // As much of the stack as can be known, at any depth. Stack::ending() says whether that is all.
  Stack unwind(const StackCopy& copy);

  // Sentences for the user so far, such as of binaries that are missing.
  std::vector<std::string> notes();

  Process(Process&&) noexcept;
  Process& operator=(Process&&) noexcept;
  ~Process();

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace rootward::v1
