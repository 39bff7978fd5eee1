# Each runtime whose folder has a capture.bpf.h is part of the BPF programs; see bpf/runtimes.bpf.h.
file(GLOB runtime_parts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
     ${PROJECT_SOURCE_DIR}/src/runtimes/*/capture.bpf.h)
list(TRANSFORM runtime_parts REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE runtime_includes)
list(TRANSFORM runtime_parts REPLACE "runtimes/(.+)/.+" " RUNTIME(\\1)" OUTPUT_VARIABLE runtime_names)
string(JOIN "" runtime_list ${runtime_includes} "#define RW_BPF_RUNTIMES(RUNTIME)" ${runtime_names} "\n")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/runtime_list.bpf.h CONTENT "${runtime_list}")

# Each NAME.bpf.c is compiled twice, as bpf/portable.bpf.h explains, and embedded. The objects repeat much,
# and compressed they keep the single file small.
# `std::string_view rootward::NAME_bpf_object()` gives the one for the running kernel.
find_program(ROOTWARD_CLANG clang REQUIRED)
find_program(ROOTWARD_STRIP eu-strip REQUIRED)
find_program(ROOTWARD_ZSTD zstd REQUIRED)
file(GLOB_RECURSE bpf_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.bpf.c)
set(bpf_choices "")
foreach(source ${bpf_sources})
  get_filename_component(program ${source} NAME_WE)
  foreach(level full baseline)
    set(object ${PROJECT_BINARY_DIR}/embedded/${program}_${level}.bpf.o)
    add_custom_command(
      OUTPUT ${object} ${object}.zst
      COMMAND ${ROOTWARD_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall -Werror -D__${CMAKE_SYSTEM_PROCESSOR}__
              $<$<STREQUAL:${level},baseline>:-DRW_BASELINE>
              -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_BINARY_DIR}/embedded
              -I${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
              -idirafter ${CMAKE_SYSROOT}/usr/include
              -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -MD -MF ${object}.d -c ${source} -o ${object}
      # -g is for the BTF. The DWARF that comes with it would be half of the object.
      COMMAND ${ROOTWARD_STRIP} --strip-debug --remove-section=.rel.BTF.ext ${object}
      COMMAND ${ROOTWARD_ZSTD} -qf -12 ${object} -o ${object}.zst
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMAND_EXPAND_LISTS
      COMMENT "Building BPF object ${program} (${level})")
    rootward_embed(rootward_capture ${program}_${level}_object ${object}.zst)
    string(APPEND bpf_choices "std::string_view ${program}_${level}_object();\n")
  endforeach()
  string(APPEND bpf_choices "std::string_view ${program}_bpf_object() {
  static const std::string kObject =
      unpack(bpf_level() == BpfLevel::full ? ${program}_full_object() : ${program}_baseline_object());
  return kObject;
}\n")
endforeach()
set(choice_source ${PROJECT_BINARY_DIR}/embedded/bpf_objects.cc)
file(CONFIGURE OUTPUT ${choice_source} @ONLY CONTENT [[
#include <zstd.h>

#include <string>

#include "capture/bpf_features.h"

namespace rootward {
static std::string unpack(std::string_view packed) {
  std::string object(ZSTD_getFrameContentSize(packed.data(), packed.size()), '\0');
  ZSTD_decompress(object.data(), object.size(), packed.data(), packed.size());
  return object;
}
@bpf_choices@}
]])
target_sources(rootward_capture PRIVATE ${choice_source})
