# Each runtime whose folder has a capture.bpf.h is part of the BPF programs; see bpf/runtimes.bpf.h.
file(GLOB runtime_parts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
     ${PROJECT_SOURCE_DIR}/src/runtimes/*/capture.bpf.h)
list(TRANSFORM runtime_parts REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE runtime_includes)
list(TRANSFORM runtime_parts REPLACE "runtimes/(.+)/.+" " RUNTIME(\\1)" OUTPUT_VARIABLE runtime_names)
string(JOIN "" runtime_list ${runtime_includes} "#define RW_BPF_RUNTIMES(RUNTIME)" ${runtime_names} "\n")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/runtime_list.bpf.h CONTENT "${runtime_list}")

# Each NAME.bpf.c is compiled and embedded as `std::string_view rootward::NAME_bpf_object()`.
find_program(ROOTWARD_CLANG clang REQUIRED)
file(GLOB_RECURSE bpf_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.bpf.c)
foreach(source ${bpf_sources})
  get_filename_component(program ${source} NAME_WE)
  set(object ${PROJECT_BINARY_DIR}/embedded/${program}.bpf.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${ROOTWARD_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall -Werror -D__${CMAKE_SYSTEM_PROCESSOR}__
            -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_BINARY_DIR}/embedded
            -I${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -idirafter ${CMAKE_SYSROOT}/usr/include
            -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    COMMENT "Building BPF object ${program}")
  rootward_embed(rootward_capture ${program}_bpf_object ${object})
endforeach()
