// The code that this process has mapped.
#pragma once

#include <rootward/unwind.h>

#include <fstream>
#include <sstream>

inline rootward::Process own_process() {
  rootward::Process process;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::uint64_t start = 0, end = 0, offset = 0;
    std::string permissions, device, inode, path;
    std::istringstream fields(line);
    (fields >> std::hex >> start).ignore() >> end >> permissions >> offset >> device >> inode >> std::ws;
    std::getline(fields, path);
    if (permissions.find('x') != std::string::npos) process.map(start, end - start, offset, path);
  }
  return process;
}
