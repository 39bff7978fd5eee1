# cmake -S . -B build && cmake --build build
# Add -DCMAKE_PREFIX_PATH=PREFIX if Rootward is installed outside /usr and /usr/local.
cmake_minimum_required(VERSION 3.16)
project(rootward_examples LANGUAGES CXX)

find_package(Rootward 0.1 REQUIRED)

foreach(example list_samples unwind_self replay_calls)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE Rootward::rootward)
endforeach()

target_compile_options(unwind_self PRIVATE -O2 -g -fomit-frame-pointer)
# Each function then calls the hooks from its own frame, on entry and on exit.
target_compile_options(replay_calls PRIVATE -finstrument-functions -fno-optimize-sibling-calls)
