# The fuzzers read files and write reports. Of the upper layers they take only what that
# needs, which spares building the recorder, its BPF programs and the flame graph's page.
function(rootward_fuzzed_part name)
  list(TRANSFORM ARGN PREPEND src/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(fuzzed_${name} STATIC ${sources})
  target_link_libraries(fuzzed_${name} PUBLIC rootward_input)
endfunction()
rootward_fuzzed_part(analysis analysis/*.cc)
rootward_fuzzed_part(output
  output/json_writer.cc output/folded.cc output/info.cc output/table.cc output/terminal.cc output/exports/*.cc
  output/kind_colours.cc output/report/parts.cc output/report/rows.cc output/report/tree.cc)

# One program holds every target: build-fuzz/fuzz_parsers --target=NAME [LIBFUZZER'S ARGUMENTS].
file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.cc)
add_executable(fuzz_parsers ${fuzz_sources})
target_link_libraries(fuzz_parsers PRIVATE fuzzed_output fuzzed_analysis)
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
# The harness is not what is being tested, and compiles in half the time so.
target_compile_options(fuzz_parsers PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
# See tests/fuzz/seal.cc.
foreach(function open open64 openat stat access realpath opendir dlopen syscall mmap munmap)
  target_link_options(fuzz_parsers PRIVATE LINKER:--wrap=${function})
endforeach()
add_custom_target(fuzzers DEPENDS fuzz_parsers)
foreach(target fuzzed_output rootward_runtimes)
  target_compile_options(${target} PRIVATE -fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/ignored.txt)
endforeach()
