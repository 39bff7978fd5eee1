# The target `single_file`: build/rootward-ARCH, a static link of the program's own objects.
set(single ${PROJECT_BINARY_DIR}/single-file)
set(single_sources ${PROJECT_SOURCE_DIR}/packaging/single_file)
set(run_script /usr/bin/python3 -B)
file(MAKE_DIRECTORY ${single})

file(GLOB additions CONFIGURE_DEPENDS ${single_sources}/*.cc)
add_executable(single_file EXCLUDE_FROM_ALL $<TARGET_OBJECTS:rootward> ${additions})
target_include_directories(single_file PRIVATE src)
add_dependencies(single_file rootward)
set_target_properties(single_file PROPERTIES OUTPUT_NAME rootward-${CMAKE_SYSTEM_PROCESSOR} UNITY_BUILD OFF)
rootward_layer_archives(single_file layers)
get_target_property(libraries rootward_dependencies INTERFACE_LINK_LIBRARIES)
list(FILTER libraries INCLUDE REGEX "\\.a$")
target_link_libraries(single_file PRIVATE ${layers} ${libraries})

# Debian has these only as shared libraries, so their machine code is made into objects.
foreach(name Zydis ipt)
  if(NOT ROOTWARD_LIB_${name})
    continue()
  endif()
  add_custom_command(
    OUTPUT ${single}/${name}.o ${single}/${name}.ld
    COMMAND ${run_script} ${PROJECT_SOURCE_DIR}/scripts/shared_to_object.py ${ROOTWARD_LIB_${name}} ${single}/${name}
    COMMAND ${CMAKE_CXX_COMPILER} -c ${single}/${name}.s -o ${single}/${name}.o
    DEPENDS ${ROOTWARD_LIB_${name}} ${PROJECT_SOURCE_DIR}/scripts/shared_to_object.py
    COMMENT "Making an object of lib${name}")
  target_sources(single_file PRIVATE ${single}/${name}.o)
  target_link_options(single_file PRIVATE LINKER:--script=${single}/${name}.ld)
endforeach()

add_custom_command(
  OUTPUT ${single}/notices ${single}/certificates
  COMMAND ${run_script} ${PROJECT_SOURCE_DIR}/scripts/single_file_texts.py ${PROJECT_VERSION} "${CMAKE_SYSROOT}/" ${single}
  DEPENDS ${PROJECT_SOURCE_DIR}/scripts/single_file_texts.py ${single_sources}/notices.txt ${PROJECT_SOURCE_DIR}/LICENSE
          /var/lib/dpkg/status
  COMMENT "Collecting the single file's notices and certificates")
rootward_embed(single_file licence_notices ${single}/notices)
rootward_embed(single_file fallback_certificates ${single}/certificates)

# lld also writes an archive of all that it reads, with which the LGPL's libraries can be replaced.
# A cross compiler finds it only in a folder that -B names.
file(CREATE_LINK /usr/bin/ld.lld ${single}/ld.lld SYMBOLIC)
target_link_options(single_file PRIVATE
  -static-pie -s -fuse-ld=lld -B${single} LINKER:--reproduce=${single}/relink.tar
  LINKER:--build-id=sha1,--pack-dyn-relocs=relr,-z,relro,-z,now,-z,noexecstack)
foreach(function dlopen ossl_config_int getpwnam getpwuid initgroups)
  target_link_options(single_file PRIVATE LINKER:--wrap=${function})
endforeach()
if(CMAKE_SYSROOT)
  # The cross compiler's own copy of glibc gets no security updates.
  target_link_options(single_file PRIVATE -B${CMAKE_SYSROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
endif()
if(ROOTWARD_TESTS)
  add_dependencies(test_tools single_file)
endif()
