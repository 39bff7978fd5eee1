cmake_minimum_required(VERSION 3.25)
project(rootward VERSION 0.1.0 DESCRIPTION "Profiler and tracer that records every call stack whole" LANGUAGES CXX)

option(ROOTWARD_TESTS "Build the unit tests and microbenchmarks" OFF)
option(ROOTWARD_SANITIZE "Build with ASan and UBSan" OFF)
option(ROOTWARD_FUZZ "Build the fuzzers; needs clang and ROOTWARD_SANITIZE" OFF)

# Most of the time for one file goes into its headers, so several are compiled together.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile sources in batches")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 8 CACHE STRING "Sources in a batch; 0 for a whole layer")
set(ROOTWARD_EDITED "" CACHE STRING "Sources to compile on their own, since they are being edited")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The same objects make the program and the shared library, which exports only its public headers.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections)
# GCC 12 warns falsely about std::string operations.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
# A unity file includes its sources, and GCC then takes them for headers.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
add_link_options(-Wl,--gc-sections)
if(ROOTWARD_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1 -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

if(ROOTWARD_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

# Each layer may use only the layers before it.
foreach(layer base os model bpf isa binary process unwind symbols runtimes resolve calls formats hwtrace input
              analysis output net capture collectors sinks record doctor)
  rootward_layer(${layer})
endforeach()

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cc)
rootward_set_edited_apart(cli_sources)
add_executable(rootward ${cli_sources})
target_link_libraries(rootward PRIVATE ${ROOTWARD_LAYERS})
set_source_files_properties(src/cli/main.cc PROPERTIES
  COMPILE_DEFINITIONS ROOTWARD_VERSION="${PROJECT_VERSION}"
  SKIP_UNITY_BUILD_INCLUSION ON)
foreach(shell bash zsh fish)
  rootward_embed(rootward ${shell}_completion ${PROJECT_SOURCE_DIR}/packaging/completions/rootward.${shell})
endforeach()

# The texts of cli/bundled.h. The single file links others in their place.
file(READ LICENSE licence)
configure_file(packaging/copyright.in copyright @ONLY)
file(CONFIGURE OUTPUT embedded/no_certificates CONTENT "")
add_library(bundled_texts STATIC)
rootward_embed(bundled_texts licence_notices ${PROJECT_BINARY_DIR}/copyright)
rootward_embed(bundled_texts fallback_certificates ${PROJECT_BINARY_DIR}/embedded/no_certificates)
target_link_libraries(rootward PRIVATE bundled_texts)

# The public API, which the program does not use.
rootward_layer(library)
target_include_directories(rootward_library PRIVATE include)
target_compile_definitions(rootward_library PRIVATE ROOTWARD_LIBRARY_SOURCE ROOTWARD_VERSION="${PROJECT_VERSION}")

rootward_enforce_layers()

if(NOT ROOTWARD_SANITIZE)
  include(cmake/Install.cmake)
  include(cmake/Package.cmake)
endif()
if(ROOTWARD_TESTS)
  include(cmake/Tests.cmake)
  target_include_directories(library_test PRIVATE include)
endif()
if(ROOTWARD_ARCHIVES AND NOT ROOTWARD_SANITIZE)
  include(cmake/SingleFile.cmake)
endif()
if(ROOTWARD_FUZZ)
  include(cmake/Fuzzers.cmake)
endif()
