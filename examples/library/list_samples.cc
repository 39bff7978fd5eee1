// list_samples FILE: prints each sample of any profile, with its stack.
#include <rootward/profile.h>

#include <iostream>

namespace {

void print(const rootward::Sample& sample) {
  const rootward::Stack stack = sample.stack();
  std::cout << sample.thread_name() << '\t' << sample.tid().value_or(-1) << '\t' << sample.time() << '\t'
            << sample.event() << '\t' << sample.count() << '\t' << stack.ending() << '\n';
  for (const rootward::Frame& frame : stack.frames()) {
    const bool is_kernel = frame.kind() == rootward::FrameKind::kernel;
    std::cout << '\t' << frame.function() << '\t' << frame.file() << ':' << frame.line() << '\t'
              << frame.module() << '\t' << (is_kernel ? "kernel" : "")
              << (frame.is_inlined() ? "inlined" : "") << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: list_samples FILE\n";
    return 2;
  }
  try {
    const rootward::Summary summary = rootward::read_profile(argv[1], print);
    for (const std::string& note : summary.notes()) std::cerr << "note: " << note << '\n';
  } catch (const rootward::Error& error) {
    std::cerr << error.what() << '\n' << error.remedy() << '\n';
    return 1;
  }
}
