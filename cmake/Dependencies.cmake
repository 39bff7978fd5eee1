# Static archives where Debian has them: the program then starts sooner, and needs
# fewer packages on a machine that it is copied to. The order is the link order.
find_package(Threads REQUIRED)
add_library(rootward_dependencies INTERFACE)
foreach(name bpf dw elf iberty re2 traceevent Zydis fmt zstd deflate z lzma bz2)
  find_library(ROOTWARD_LIB_${name} NAMES lib${name}.a ${name} REQUIRED)
  target_link_libraries(rootward_dependencies INTERFACE ${ROOTWARD_LIB_${name}})
endforeach()
# Debian has libipt for x86 only. Without it, Intel PT is not decoded.
find_library(ROOTWARD_LIB_ipt NAMES libipt.a ipt)
if(ROOTWARD_LIB_ipt)
  target_link_libraries(rootward_dependencies INTERFACE ${ROOTWARD_LIB_ipt})
endif()
target_link_libraries(rootward_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(rootward_dependencies INTERFACE ${PROJECT_SOURCE_DIR}/src)
