# Each bpf/NAME.bpf.c is compiled and embedded as `std::string_view rootward::NAME_bpf_object()`.
find_program(ROOTWARD_CLANG clang REQUIRED)
file(GLOB bpf_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/bpf/*.bpf.c)
foreach(source ${bpf_sources})
  get_filename_component(program ${source} NAME_WE)
  set(object ${PROJECT_BINARY_DIR}/embedded/${program}.bpf.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${ROOTWARD_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall -Werror -D__${CMAKE_SYSTEM_PROCESSOR}__
            -I${PROJECT_SOURCE_DIR}/src -I${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -idirafter ${CMAKE_SYSROOT}/usr/include
            -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    COMMENT "Building BPF object ${program}")
  rootward_embed(rootward_capture ${program}_bpf_object ${object})
endforeach()
