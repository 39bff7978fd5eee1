// unwind_words x86_64|aarch64 FILE PC LINK_REGISTER WORD...: unwinds a stack of these words, with the
// start of FILE mapped at address 0x200000.
#include <rootward/unwind.h>

#include <iostream>

int main(int argc, char** argv) {
  const bool is_arm = std::string(argv[1]) == "aarch64";
  std::uint64_t address = 0x7000'0000;
  rootward::StackCopy copy(is_arm ? rootward::Arch::aarch64 : rootward::Arch::x86_64, std::stoull(argv[3]),
                           address);
  if (is_arm) copy.set_register(30, std::stoull(argv[4]));
  for (int i = 5; i < argc; ++i, address += 8) {
    const std::uint64_t word = std::stoull(argv[i]);
    copy.add_memory(address, &word, sizeof word);
  }
  rootward::Process process;
  process.map(0x200000, 0x10000, 0, argv[2]);
  const rootward::Stack stack = process.unwind(copy);
  for (const rootward::Frame& frame : stack.frames()) std::cout << frame.function() << ' ';
  std::cout << stack.ending() << '\n';
}
