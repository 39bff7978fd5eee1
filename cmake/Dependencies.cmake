# With static archives the program starts sooner, and the single file can be linked. What an archive needs in
# turn differs between distributions, and this list is Debian 12's.
cmake_host_system_information(RESULT distribution QUERY DISTRIB_ID DISTRIB_VERSION_ID)
string(COMPARE EQUAL "${distribution}" "debian;12" is_debian_12)
option(ROOTWARD_ARCHIVES "Link static archives where there are any" ${is_debian_12})

# Sets ROOTWARD_LIB_NAME. Further arguments go to find_library().
function(rootward_dependency name)
  if(ROOTWARD_ARCHIVES)
    set(archive lib${name}.a)
  endif()
  find_library(ROOTWARD_LIB_${name} NAMES ${archive} ${name} ${ARGN})
  if(ROOTWARD_LIB_${name})
    target_link_libraries(rootward_dependencies INTERFACE ${ROOTWARD_LIB_${name}})
  endif()
endfunction()

find_package(Threads REQUIRED)
add_library(rootward_dependencies INTERFACE)
# The order is the link order.
foreach(name bpf dw elf iberty re2 traceevent Zydis fmt neon ssl crypto unistring zstd deflate z lzma bz2)
  rootward_dependency(${name} REQUIRED)
endforeach()
# Debian has libipt for x86 only. Without it, Intel PT is not decoded.
rootward_dependency(ipt)
target_link_libraries(rootward_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(rootward_dependencies INTERFACE ${PROJECT_SOURCE_DIR}/src)
